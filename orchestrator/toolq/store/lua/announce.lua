-- Says that a worker is alive for another `lease_ms` or, with 0, that it takes no more calls.
-- Input: toolbox, release, worker, lease_ms.
-- Replies: ok | unserved (no live worker has what the catalog lists for this toolbox)

local workers = key("workers", input.toolbox)
redis.call("ZADD", workers, now + input.lease_ms, input.release .. " " .. input.worker)
redis.call("ZREMRANGEBYSCORE", workers, "-inf", now)
keep_until(workers, now + input.lease_ms)

local listed = redis.call("HGET", key("catalog", "releases"), input.toolbox)
for _, worker in ipairs(redis.call("ZRANGE", workers, 0, -1)) do
  if string.match(worker, "^%w+") == listed then return "ok" end
end
return "unserved"
