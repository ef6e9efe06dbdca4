-- Reads every log under one trace id.
-- Input: trace_key.
-- Replies: ok({events}...) | newer_format

local logs = {}
for _, log in ipairs(redis.call("ZRANGE", key("trace", input.trace_key), 0, -1)) do
  if from_newer_format(log) then return "newer_format" end
  logs[#logs + 1] = redis.call("LRANGE", key("events", log), 0, -1)
end
return "ok", logs
