-- awaiting -> queued or rejected. Any other call is left as it stands.
-- Input: run_id, call_id, approve, revision, detail, and secrets or result.
-- Replies: ok | not_found | newer_format

local run, why = load_run(input.run_id)
if not run then return why end

local call
for _, candidate in ipairs(calls_of(run)) do
  if candidate.id == input.call_id then call = candidate end
end
if call and call.phase == "shadowing" then call = leader_of(call) end
if not call or call.phase ~= "awaiting" then return end
if now >= call.expires_at then return expire_approval(call) end

if not input.approve then
  emit_call(call, "rejected", {}, blob(input.detail))
  return settle(call, { status = "rejected", result = blob(input.result) })
end
-- The arguments have changed since this approver saw them.
if input.revision ~= call.revision then return end
if input.secrets then redis.call("HSET", call.run.key, "secrets", blob(input.secrets)) end
call.approved = call.digest
emit_call(call, "approved", { revision = call.revision }, blob(input.detail))
enqueue(call)
update_followers(call)
