-- Reads the counters of the last `hours`, and the state of the fleet.
-- Input: hours.
-- Replies: ok(hourly counters, {tool, open until}..., invented names, evicted runs,
--   {toolbox, load, queue lengths, workers}..., now)

local hourly = {}
for back = 0, input.hours - 1 do
  hourly[#hourly + 1] = redis.call("HGETALL", key("stats", math.floor(now / HOUR_MS) - back))
end

local breakers = {}
for _, tool in ipairs(redis.call("HKEYS", key("catalog", "owners"))) do
  local open_until = redis.call("HGET", key("breaker", tool), "open_until")
  if open_until then breakers[#breakers + 1] = { tool, tonumber(open_until) } end
end

local toolboxes = {}
for _, toolbox in ipairs(redis.call("HKEYS", key("catalog", "releases"))) do
  local queued = {}
  for _, lane in ipairs(LANES) do queued[#queued + 1] = redis.call("LLEN", key("queue", toolbox, lane)) end
  toolboxes[#toolboxes + 1] = {
    toolbox, redis.call("SCARD", key("load", toolbox)), queued,
    redis.call("ZRANGE", key("workers", toolbox), now, "+inf", "BYSCORE"),
  }
end

local invented = redis.call("ZRANGE", key("invented"), 0, -1, "REV", "WITHSCORES")
return "ok", hourly, breakers, invented, tonumber(redis.call("GET", key("evicted"))) or 0, toolboxes, now
