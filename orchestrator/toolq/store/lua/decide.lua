-- awaiting -> queued or rejected. Any other call is left as it stands.
-- Input: run_id, call_id, approve, revision, detail, and secrets or result.
-- Replies: ok | not_found | newer_format

local run, why = load_run(input.run_id)
if not run then return why end

local asked
for _, candidate in ipairs(calls_of(run)) do
  if candidate.id == input.call_id then asked = candidate end
end
local call = asked and asked.phase == "shadowing" and leader_of(asked) or asked
if not call or call.phase ~= "awaiting" then return end
if now >= call.expires_at then return expire_approval(call) end
-- The arguments have changed since this approver saw them.
if input.approve and input.revision ~= asked.revision then return end

for _, answered in ipairs({ call, asked ~= call and asked or nil }) do
  local kind = input.approve and "approved" or "rejected"
  emit_call(answered, kind, { revision = answered.revision }, blob(input.detail))
end
if not input.approve then
  return settle(call, { status = "rejected", result = blob(input.result) })
end
if input.secrets then redis.call("HSET", call.run.key, "secrets", blob(input.secrets)) end
call.approved = call.digest
enqueue(call)
update_followers(call)
