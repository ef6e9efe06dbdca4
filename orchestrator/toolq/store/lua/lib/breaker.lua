-- One circuit breaker a tool: closed, then open until `open_until`, then one probe at a time.

local BREAKER_KEPT_MS = 24 * HOUR_MS

-- Returns "closed", "open" or "probe".
local function breaker_state(call)
  local open_until, probe =
    unpack(redis.call("HMGET", key("breaker", call.tool), "open_until", "probe"))
  if not open_until then return "closed" end
  if now < tonumber(open_until) then return "open" end
  -- A probe counts only while it runs, so a lost one leaves nothing to clean up.
  local prober = probe and find_call(probe)
  return prober and prober.phase == "running" and "open" or "probe"
end

local function take_probe(call)
  redis.call("HSET", key("breaker", call.tool), "probe", call.ref)
end

local function report_health(call, healthy)
  local breaker = key("breaker", call.tool)
  if healthy and redis.call("EXISTS", breaker) == 0 then return end
  local open_until, probe = unpack(redis.call("HMGET", breaker, "open_until", "probe"))
  -- A call that began before the breaker opened says nothing about the service now.
  if open_until and probe ~= call.ref then return end
  if healthy then return redis.call("DEL", breaker) end
  if redis.call("HINCRBY", breaker, "failures", 1) >= call.breaker.threshold or open_until then
    redis.call("HSET", breaker, "open_until", now + call.breaker.reset_ms)
  end
  redis.call("PEXPIRE", breaker, call.breaker.reset_ms + BREAKER_KEPT_MS)
end
