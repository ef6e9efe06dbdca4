-- queued -> claimed, for the worker that answers a doorbell. With `terms`, for a tool that has no
-- gate to check its arguments against, it goes on through `begin`.
-- Input: ref, tool, version (this worker's, if it has the tool), token, worker, lease_ms,
--   lane, unrung (for a successor), sticky, terms.
-- Replies: (claimed | go | open)(state, context, secrets, arguments, pinned,
--   inputs, memory) | taken | handed_back | newer_format

local QUICK_HAND_BACKS, HAND_BACK_MS = 4, 250

local call, why = find_call(input.ref)
if why == "newer_format" then return why end
if not call or call.tool ~= input.tool then return "taken" end
-- Sent again by a worker that has since been told that it lost the call.
if call.fenced and call.fenced[input.token] then return "taken" end

if call.phase == "queued" then
  if now > call.queued_at + call.run.start_within_ms then
    miss_start(call)
    return "taken"
  end
  if input.unrung and not call.unrung then return "taken" end
  -- A stray copy of a doorbell from before the call became a suspect.
  if call.suspect and input.lane ~= "process" then return "taken" end
  if call.version ~= input.version and release_is_live(call.toolbox, call.release, input.lease_ms) then
    call.hand_backs = (call.hand_backs or 0) + 1
    if call.hand_backs <= QUICK_HAND_BACKS then
      enqueue(call, "deploy")
    else
      park(call, "deploy", now + HAND_BACK_MS)
    end
    return "handed_back"
  end
  move(call, "claimed")
  call.token, call.worker, call.answer_by = input.token, input.worker, nil
  call.queue_ms, call.lease_ms = now - call.queued_at, input.lease_ms
elseif call.token ~= input.token or call.phase == "settled" then
  return "taken"
end

local verdict = input.terms and begin(call, input.terms) or "claimed"
if verdict ~= "go" then extend_lease(call, input.lease_ms) end

local run, inputs = call.run, {}
for _, index in ipairs(call.references or {}) do
  local result, private = unpack(redis.call("HMGET", run.key, "result:" .. index, "private:" .. index))
  inputs[#inputs + 1] = { index, result, private }
end
local memory = input.sticky and run.conversation
  and redis.call("HGETALL", key("memory", run.scope, run.conversation)) or {}
local context, secrets, arguments, pinned = unpack(redis.call(
  "HMGET", run.key, "context", "secrets", "arguments:" .. call.index, "pinned:" .. call.index
))
local next_up = call.dependents and load_call(run, call.dependents[1].index)
local can_follow_on = next_up and next_up.phase == "waiting" and next_up.blockers == 1
  and next_up.toolbox == call.toolbox and next_up.lane == input.lane
local state = cjson.encode({
  trace = run.trace, id = call.id, attempts = call.attempts, cancelling = call.cancelling,
  successor = can_follow_on and { ref = next_up.ref, tool = next_up.tool } or nil,
})
return verdict, state, context, secrets, arguments, pinned, inputs, memory
