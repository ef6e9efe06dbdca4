-- One bounded pass over everything that time decides. Any worker or waiter may run it.
-- Input: make_room (Redis has just refused a run for lack of memory).
-- Replies: ok(ms until more is due, how many runs were dropped to make room)

local BATCH = 200
-- Having nobody to sweep looks like an outage, and must not keep a dead worker's lease for good.
local MOST_GRACES = 2
-- A doorbell that has left the queue has this long to turn into a claim. Each that does not gives
-- the next twice as long, since its worker may only be slow, and more doorbells would not help.
local IN_FLIGHT_MS, MOST_DOUBLINGS = 1500, 2
local ROOM_WANTED = 0.85

local more = false

local _, outage_end = last_outage()

local function check_lease(call)
  local grace_until = outage_end + call.lease_ms
  if now < grace_until and call.lease_until <= grace_until and (call.graces or 0) < MOST_GRACES then
    call.graces, call.lease_until = (call.graces or 0) + 1, grace_until + 1
  end
  -- A result that was ready during the outage may arrive after its worker's renewal does.
  if call.answer_by and (call.timed_from or 0) <= outage_end then
    call.answer_by = math.max(call.answer_by, grace_until)
  end
  if now >= call.lease_until then
    return lose(call)
  elseif call.answer_by and now >= call.answer_by then
    if call.cancelling then return settle_unheard(call, "cancelled", "cancelled") end
    if tell_worker(call, "timeout") then
      -- Connected but mute: frozen, or a tool holds the interpreter lock.
      if call.breaker then report_health(call, false) end
      return settle_unheard(call, "timeout", "timeout")
    end
    -- Dead or reconnecting: its lease will tell which.
    call.answer_by = nil
  end
  touch(call)
  schedule(call, math.min(call.lease_until, call.answer_by or math.huge))
end

local function check_queued(call)
  local start_by = call.queued_at + call.run.start_within_ms
  if now >= start_by then return miss_start(call) end
  if not call.missing then return schedule(call, start_by) end
  call.lost_rings = (call.lost_rings or 0) + 1
  touch(call)
  ring(call, true)
  emit_call(call, "queued", { reason = "doorbell_lost" })
end

local function check_parked(call)
  if call.follows and leader_of(call) then
    keep_following(call)
    schedule(call, now + RECHECK_MS)
  elseif call.parked_by == "limit" then
    schedule(call, now + RECHECK_MS)
    stand_in_line(call)
  else
    if call.follows then stop_following(call) end
    enqueue(call, call.parked_by)
  end
end

local CHECKS = {
  queued = check_queued, claimed = check_lease, running = check_lease, parked = check_parked,
  shadowing = check_parked, awaiting = function(call) expire_approval(call) end,
}

local function check_due()
  for _ = 1, BATCH do
    -- One at a time: settling a call can change what is due for others.
    local ref = redis.call("ZRANGE", key("due"), "-inf", now, "BYSCORE", "LIMIT", 0, 1)[1]
    if not ref then return end
    redis.call("ZREM", key("due"), ref)
    local run, why = load_run(string.match(ref, "^%w+"))
    local call = find_call(ref)
    if why == "newer_format" then
      redis.call("ZADD", key("due"), now + IN_FLIGHT_MS, ref)
    elseif call and CHECKS[call.phase] then
      CHECKS[call.phase](call)
    elseif run and run.id == ref and not run.sealed then
      abandon(run)
    elseif not run then
      -- It expired unswept, and so was never filed in the history.
      for _, index in ipairs({ key("runs"), key("runs", "open"), key("runs", "asking") }) do
        redis.call("ZREM", index, string.match(ref, "^%w+"))
      end
      for _, toolbox in ipairs(redis.call("HKEYS", key("catalog", "releases"))) do
        redis.call("SREM", key("load", toolbox), ref)
        for _, lane in ipairs(LANES) do redis.call("ZREM", key("rung", toolbox, lane), ref) end
      end
    end
  end
end

local function check_queue(toolbox, lane)
  local queue, rung = key("queue", toolbox, lane), key("rung", toolbox, lane)
  -- With no worker to pop them, the doorbells of settled calls would stay for good.
  local oldest = tonumber(redis.call("ZRANGE", rung, 0, 0, "WITHSCORES")[2]) or math.huge
  local head = head_number(queue)
  for _ = 1, BATCH do
    if not head or head >= oldest then break end
    redis.call("RPOP", queue)
    head = head_number(queue)
  end
  local gone = redis.call(
    "ZRANGE", rung, "-inf", head and "(" .. digits(head) or "+inf", "BYSCORE", "LIMIT", 0, BATCH
  )
  local handled = 0
  for _, ref in ipairs(gone) do
    local call, why = find_call(ref)
    -- One in a newer format is left for a sweep that can ring it again.
    if why ~= "newer_format" then handled = handled + redis.call("ZREM", rung, ref) end
    if call and call.phase == "queued" then
      call.missing = true
      touch(call)
      local ring_at = now + IN_FLIGHT_MS * 2 ^ math.min(call.lost_rings or 0, MOST_DOUBLINGS)
      schedule(call, math.min(ring_at, call.queued_at + call.run.start_within_ms))
    end
  end
  more = more or handled == BATCH
end

local function forget_run(entry)
  local run = cjson.decode(entry)
  redis.call("ZREM", key("history", "runs"), entry)
  if not run.cursor then return end
  redis.call("DEL", key("run", run.id))
  redis.call("XDEL", key("settled"), run.cursor)
  for _, index in ipairs(indexes_of(run.scope, run.conversation)) do
    redis.call("ZREM", index, run.id)
  end
end

local function forget_trace(entry)
  local log = cjson.decode(entry)
  forget_run(entry)
  redis.call("ZREM", key("history", "traces"), entry)
  redis.call("DEL", key("events", log.id))
  redis.call("ZREM", key("trace", log.trace), log.id)
  redis.call("XTRIM", key("audit"), "MINID", digits(log.at + 1))
end

local function forget(shelf, up_to, forget_one)
  local entries = redis.call("ZRANGE", key("history", shelf), "-inf", up_to, "BYSCORE", "LIMIT", 0, BATCH)
  for _, entry in ipairs(entries) do forget_one(entry) end
  more = more or #entries == BATCH
  return #entries
end

local function memory_is_short()
  local info = redis.pcall("INFO", "memory")
  if type(info) ~= "string" then return false end
  local function field(name) return tonumber(string.match(info, "\n" .. name .. ":(%d+)")) or 0 end
  local used = field("used_memory") - field("mem_not_counted_for_evict")
  return field("maxmemory") > 0 and used > field("maxmemory") * ROOM_WANTED
end

-- A run that has only just settled may not have been collected yet.
local function make_room()
  local COLLECTED_WITHIN_MS = 5000
  local dropped = 0
  for _, entry in ipairs(redis.call("ZRANGE", key("history", "traces"), 0, BATCH - 1)) do
    if cjson.decode(entry).at > now - COLLECTED_WITHIN_MS then break end
    forget_trace(entry)
    dropped = dropped + 1
    if dropped % 10 == 0 and not memory_is_short() then break end
  end
  more = more or dropped == BATCH
  if dropped > 0 then
    redis.call("INCRBY", key("evicted"), dropped)
    keep_until(key("evicted"), now + STATS_KEPT_MS)
  end
  return dropped
end

check_due()
for _, toolbox in ipairs(redis.call("HKEYS", key("catalog", "releases"))) do
  for _, lane in ipairs(LANES) do check_queue(toolbox, lane) end
end
forget("runs", now, forget_run)
forget("traces", now, forget_trace)
local dropped = (input.make_room or memory_is_short()) and make_room() or 0

local next_due = tonumber(redis.call("ZRANGE", key("due"), 0, 0, "WITHSCORES")[2]) or now + HOUR_MS
return "ok", more and 0 or math.max(0, next_due - now), dropped
