-- Reads a run's events past the first `after`.
-- Input: run_id, after, waiter (who has stopped watching).
-- Replies: ok(events, whether no more will come) | not_found | newer_format

local PAGE = 1000

local run, why = load_run(input.run_id)
if not run then return why end
stop_watching(run, input.waiter)
local events = redis.call("LRANGE", key("events", run.id), input.after, input.after + PAGE - 1)
return "ok", events, run.finished and #events < PAGE or false
