-- Adds an event that belongs to no run, such as a model's round, to a trace.
-- Input: id, trace, trace_key, trace_ms, kind, detail.
-- Replies: ok

if redis.call("EXISTS", key("events", input.id)) == 1 then return end
local note, expires = { trace = input.trace, events = {}, work = {} }, now + input.trace_ms
loaded[#loaded + 1] = note
emit(note, input.kind, {}, blob(input.detail))
note.work.dirty = false
append_events(input.id, note.events, true, expires)
redis.call("PEXPIREAT", key("events", input.id), expires)
join_trace(input.trace_key, input.id)
keep_until(key("trace", input.trace_key), expires)
file_in_history("traces", cjson.encode({ id = input.id, trace = input.trace_key, at = now }), expires)
