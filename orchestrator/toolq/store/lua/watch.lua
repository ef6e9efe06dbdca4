-- Asks for `waiter` to be pushed to `inbox`, once, when the run is at rest or, given `after`,
-- when it has more events than that. If that is so already, it is pushed now.
-- Input: run_id, inbox, waiter, after.
-- Replies: ok

local run = load_run(input.run_id)
if not run or run.finished or input.after and run.logged > input.after
  or not input.after and at_rest(run) then
  return wake(input.inbox, input.waiter)
end
run.watchers = run.watchers or {}
if not run.watchers[input.waiter] then
  run.watchers[input.waiter] = { inbox = input.inbox, after = input.after }
  run.work.dirty = true
end
