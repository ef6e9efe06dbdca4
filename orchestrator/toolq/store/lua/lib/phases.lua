-- The phases of a call, and the doorbell that brings a queued one to a worker.
--
--   waiting    for the calls before it          parked     held by a limit, a leader or a deploy
--   queued     its doorbell is rung             awaiting   held until someone approves it
--   claimed    a worker checks its arguments    shadowing  repeats a call that is awaiting
--   running    past the commit point            settled    it has its one result

-- A run with no active call needs nothing but a person's answer.
local ACTIVE = { queued = true, claimed = true, running = true, parked = true }
local ASKING = { awaiting = true, shadowing = true }
-- What more workers would help with.
local LOAD = { queued = true, claimed = true, running = true }

-- How often the sweep looks at a parked call that something else should wake.
local RECHECK_MS = 30000

local function tally(run, phase, by)
  if phase and phase ~= "settled" then run.open = run.open + by end
  if ACTIVE[phase] then run.active = run.active + by end
  if ASKING[phase] then run.asking = run.asking + by end
end

-- Has the sweep look at the call at that time.
local function schedule(call, at)
  redis.call("ZADD", key("due"), at, call.ref)
  call.run.work.due = math.max(call.run.work.due, at)
  call.run.work.dirty = true
end

local function move(call, phase)
  local from = call.phase
  tally(call.run, from, -1)
  tally(call.run, phase, 1)
  if from == "queued" then
    redis.call("ZREM", key("rung", call.toolbox, call.lane), call.ref)
  end
  if LOAD[from] ~= LOAD[phase] then
    redis.call(LOAD[phase] and "SADD" or "SREM", key("load", call.toolbox), call.ref)
  end
  call.phase = phase
  touch(call)
end

-- Doorbells are numbered in queue order, so that one look at the head shows which have left.
local function head_number(queue)
  local head = redis.call("LINDEX", queue, -1)
  return head and (tonumber(string.match(head, '"number":(%d+)')) or 0)
end

local rings = 0

-- `first` is for a call that has already stood in the queue.
local function ring(call, first)
  local queue = key("queue", call.toolbox, call.lane)
  local head = first and head_number(queue)
  rings = rings + 1
  local number = digits(head and head - 1 or now_us + rings)
  call.rings = (call.rings or 0) + 1
  call.missing = nil
  -- With nobody ahead of it, a successor is left for the worker of the call before it to claim.
  -- If that worker does not, this is a lost doorbell.
  call.unrung = call.ref == input.successor and redis.call("LLEN", queue) == 0 or nil
  if not call.unrung then
    local id, trace = call.ref .. "." .. call.rings, cjson.encode(call.run.trace)
    local doorbell = envelope(id, call.tool, number, trace, string.sub(queue, #PREFIX + 2))
    redis.call(first and "RPUSH" or "LPUSH", queue, doorbell)
  end
  redis.call("ZADD", key("rung", call.toolbox, call.lane), number, call.ref)
  schedule(call, call.queued_at + call.run.start_within_ms)
end

-- `reason` is for a call that has been queued before.
local function enqueue(call, reason)
  move(call, "queued")
  call.queued_at = now
  ring(call, reason ~= nil)
  emit_call(call, "queued", { reason = reason })
end

local function park(call, reason, wake_at)
  move(call, "parked")
  call.token, call.parked_by = nil, reason
  schedule(call, wake_at or now + RECHECK_MS)
  emit_call(call, "parked", { reason = reason })
end

-- Returns whether the worker was there to hear it.
local function tell_worker(call, order)
  return redis.call("PUBLISH", key("orders", call.worker), order .. " " .. call.token) > 0
end

-- Takes the call from its worker, whose result can then reach the audit log and nothing else.
local function fence(call)
  if not call.token then return end
  tell_worker(call, "lost")
  call.fenced = call.fenced or {}
  call.fenced[call.token] = true
  call.token = nil
end

-- Workers sweep twice a second, so a silence this long means that Redis may have been away.
local OUTAGE_MS = 1500

-- Notes that Redis is up. Returns when the last outage began and when it ended.
local function last_outage()
  local heard, began, ended = unpack(redis.call("HMGET", key("pulse"), "heard", "began", "ended"))
  if now - (tonumber(heard) or 0) > OUTAGE_MS then began, ended = heard or 0, now end
  redis.call("HSET", key("pulse"), "heard", now, "began", began, "ended", ended)
  redis.call("PEXPIRE", key("pulse"), HOUR_MS)
  return tonumber(began), tonumber(ended)
end

-- A worker that was alive when Redis went away has one lease to say that it still is.
local function release_is_live(toolbox, release, lease_ms)
  local workers, began, ended = key("workers", toolbox), last_outage()
  redis.call("ZREMRANGEBYSCORE", workers, "-inf", now < ended + lease_ms and began or now)
  for _, worker in ipairs(redis.call("ZRANGE", workers, 0, -1)) do
    if string.match(worker, "^%w+") == release then return true end
  end
  return false
end
