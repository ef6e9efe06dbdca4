-- A tool's concurrency and rate limits. Calls that do not fit stand in one line, and a call
-- that leaves the line has its place reserved, so that a newcomer cannot take it.

local function remember_in(call, command, name, ...)
  redis.call(command, key(name, call.tool), ...)
  keep_until(key(name, call.tool), now + call.run.keep_ms + (call.limits.window_ms or 0))
end

-- Returns whether the call fits and, if only time will make it fit, when.
local function has_room(call)
  local limits = call.limits
  if limits.concurrency and redis.call("SCARD", key("slots", call.tool)) >= limits.concurrency then
    return false
  end
  if not limits.calls then return true end
  local starts = key("starts", call.tool)
  redis.call("ZREMRANGEBYSCORE", starts, "-inf", now - limits.window_ms)
  local used = redis.call("ZCARD", starts) + redis.call("SCARD", key("turns", call.tool))
  if used < limits.calls then return true end
  local oldest = redis.call("ZRANGE", starts, 0, 0, "WITHSCORES")[2]
  return false, (tonumber(oldest) or now) + limits.window_ms
end

local function reserve(call)
  call.has_slot = true
  remember_in(call, "SADD", "slots", call.ref)
  remember_in(call, "SADD", "turns", call.ref)
end

local function admit_from_line(tool)
  while true do
    local ref = redis.call("ZRANGE", key("line", tool), 0, 0)[1]
    if not ref then return end
    local call = find_call(ref)
    if call then
      local fits, fits_at = has_room(call)
      if not fits then return schedule(call, fits_at or now + RECHECK_MS) end
      reserve(call)
      enqueue(call, "limit")
    end
    redis.call("ZREM", key("line", tool), ref)
  end
end

local function stand_in_line(call)
  remember_in(call, "ZADD", "line", "NX", digits(now_us), call.ref)
  admit_from_line(call.tool)
end

-- Returns whether the call may start now; if not, it is parked.
local function take_slot(call)
  if not call.has_slot then
    if redis.call("EXISTS", key("line", call.tool)) == 1 or not has_room(call) then
      park(call, "limit")
      stand_in_line(call)
      return false
    end
    reserve(call)
  end
  redis.call("SREM", key("turns", call.tool), call.ref)
  if call.limits.calls then remember_in(call, "ZADD", "starts", now, call.token) end
  return true
end

local function free_slot(call)
  if not call.limits then return end
  call.has_slot = nil
  redis.call("SREM", key("slots", call.tool), call.ref)
  redis.call("SREM", key("turns", call.tool), call.ref)
  redis.call("ZREM", key("line", call.tool), call.ref)
  admit_from_line(call.tool)
end
