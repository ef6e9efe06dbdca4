-- Returns a call that a stopping worker will not finish: with a token, one that it had claimed;
-- without, one whose doorbell it has only taken from the queue.
-- Input: ref, token, started.
-- Replies: ok

local call = find_call(input.ref)
if not call or call.token ~= input.token or call.phase == "settled" then return end
if not input.token then
  if call.phase == "queued" then
    touch(call)
    ring(call, true)
  end
elseif input.started or call.cancelling then
  lose(call)
else
  if call.phase == "running" then
    call.attempts = call.attempts - 1
    call.began = call.attempts > 0 or nil
  end
  call.token = nil
  enqueue(call, "worker_stopping")
  free_slot(call)
end
