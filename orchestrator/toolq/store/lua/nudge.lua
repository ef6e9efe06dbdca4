-- Ends a worker's blocking pop, which also listens on its inbox, so that it pops afresh.
-- Input: worker.
-- Replies: ok

wake(input.worker, "")
