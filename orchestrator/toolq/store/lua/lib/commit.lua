-- Writing back what a script changed: state, events, indexes, expiry, and word to the waiters.

local INBOX_KEPT_MS = 10000

local function indexes_of(scope, conversation)
  local indexes = { key("runs") }
  if scope ~= "-" then indexes[#indexes + 1] = key("runs", "caller", scope) end
  if conversation then indexes[#indexes + 1] = key("runs", "conversation", conversation) end
  return indexes
end

local function at_rest(run)
  return run.sealed and run.active == 0
end

local function wake(inbox, waiter)
  redis.call("RPUSH", key("inbox", inbox), waiter)
  redis.call("PEXPIRE", key("inbox", inbox), INBOX_KEPT_MS)
end

local function stop_watching(run, waiter)
  if waiter and run.watchers and run.watchers[waiter] then
    run.watchers[waiter], run.work.dirty = nil, true
  end
end

-- `entry` names everything that points to a run or a note, for the sweep to remove later.
local function file_in_history(shelf, entry, expires)
  redis.call("ZADD", key("history", shelf), expires, entry)
  keep_until(key("history", shelf), expires)
end

local function finish(run)
  run.finished = true
  emit(run, "finished", {})
  redis.call("HDEL", run.key, "secrets")
  for _, call in ipairs(calls_of(run)) do
    if call.has_private then
      redis.call("HDEL", run.key, "private:" .. call.index, "pinned:" .. call.index)
    end
  end
  local cursor = redis.call("XADD", key("settled"), "*", "run", run.id)
  keep_until(key("settled"), now + run.keep_ms)
  local entry = cjson.encode({
    id = run.id, scope = run.scope, conversation = run.conversation, trace = run.trace_key,
    cursor = cursor, at = now,
  })
  file_in_history("runs", entry, now + run.keep_ms)
  file_in_history("traces", entry, now + run.trace_ms)
end

local function expire_at(run, last_activity)
  local expires = last_activity + run.keep_ms
  redis.call("PEXPIREAT", run.key, expires)
  redis.call("PEXPIREAT", key("events", run.id), last_activity + run.trace_ms)
  if run.once then
    redis.call("PEXPIREAT", key("once", run.once), math.min(expires, last_activity + run.once_ms))
  end
  -- The keys that it shares already outlive a run that was held open.
  if run.finished and run.held_until > now then return end
  keep_until(key("trace", run.trace_key), last_activity + run.trace_ms)
  for _, index in ipairs(indexes_of(run.scope, run.conversation)) do keep_until(index, expires) end
  if run.listed_open then keep_until(key("runs", "open"), expires) end
  if run.listed_asking then keep_until(key("runs", "asking"), expires) end
end

local function list_if(run, name, belongs)
  local listed = "listed_" .. name
  if belongs == (run[listed] or false) then return end
  run[listed] = belongs or nil
  if not belongs then return redis.call("ZREM", key("runs", name), run.id) end
  redis.call("ZADD", key("runs", name), run.created, run.id)
  keep_until(key("runs", name), run.held_until + run.keep_ms)
end

local function save(run)
  local finishing = run.sealed and run.open == 0 and not run.finished
  if run.finished and #run.events > 0 then
    -- A late result is newer than the entry that its run is filed under.
    local entry = cjson.encode({ id = run.id, trace = run.trace_key, at = now })
    file_in_history("traces", entry, now + run.trace_ms)
  end
  if finishing then finish(run) end
  -- An open run is kept well past its next deadline, in case nobody sweeps for a while.
  local extending = not run.finished and run.held_until < run.work.due + HOUR_MS / 2
  if extending then run.held_until = run.work.due + HOUR_MS end

  list_if(run, "open", not run.finished)
  list_if(run, "asking", run.asking > 0)
  if #run.events > 0 then
    run.logged = append_events(run.id, run.events, run.logged == 0, now + run.trace_ms)
  end
  for waiter, watch in pairs(run.watchers or {}) do
    if watch.after and run.logged > watch.after or not watch.after and at_rest(run) then
      wake(watch.inbox, waiter)
      run.watchers[waiter] = nil
    end
  end
  local states = { "state", cjson.encode(run) }
  for index in pairs(run.changed) do
    states[#states + 1] = "state:" .. index
    states[#states + 1] = cjson.encode(run.calls[index])
  end
  call_with_all("HSET", run.key, states)
  if finishing or extending then expire_at(run, finishing and now or run.held_until) end
end

-- Every script replies {verdict, values, the events that it wrote if `echo` asks for them}.
local function commit(verdict, ...)
  local written = {}
  for _, run in ipairs(loaded) do
    if run.work.dirty then save(run) end
    for _, event in ipairs(input.echo and run.events or {}) do written[#written + 1] = event end
  end
  return { verdict or "ok", { ... }, written }
end
