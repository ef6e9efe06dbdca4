-- Reads a run, without its secrets. `if_at_rest` spares a waiter the read while work goes on.
-- `handing_out` notes which calls are open, since the model may now be told so.
-- Input: run_id, if_at_rest, handing_out, waiter (who has stopped watching).
-- Replies: ok(finished, context, reply, {call state, arguments, shown, result}...) | busy
--   | not_found | newer_format

local run, why = load_run(input.run_id)
if not run then return why end
stop_watching(run, input.waiter)
if input.if_at_rest and not at_rest(run) then return "busy" end

local calls = {}
for index = 0, run.size - 1 do
  local parts = redis.call(
    "HMGET", run.key, "state:" .. index, "arguments:" .. index, "shown:" .. index, "result:" .. index
  )
  if parts[1] then calls[#calls + 1] = parts end
end
for _, call in ipairs(input.handing_out and run.open > 0 and calls_of(run) or {}) do
  if call.phase ~= "settled" and not call.seen_open then
    call.seen_open = true
    touch(call)
  end
end
local context, reply = unpack(redis.call("HMGET", run.key, "context", "reply"))
return "ok", run.finished or false, context, reply, calls
