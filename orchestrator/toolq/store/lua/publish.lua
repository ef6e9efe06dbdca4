-- Replaces a toolbox's contracts in the catalog or, given none, removes the toolbox.
-- Input: toolbox, release, names, contracts.
-- Replies: ok | claimed(tool, the toolbox that has it)

local owners = key("catalog", "owners")
for _, name in ipairs(input.names) do
  local owner = redis.call("HGET", owners, name)
  if owner and owner ~= input.toolbox then return "claimed", name, owner end
end
if redis.call("HGET", key("catalog", "releases"), input.toolbox) == input.release then return end

local claims = redis.call("HGETALL", owners)
for position = 1, #claims, 2 do
  if claims[position + 1] == input.toolbox then redis.call("HDEL", owners, claims[position]) end
end
for _, name in ipairs(input.names) do redis.call("HSET", owners, name, input.toolbox) end
if input.contracts then
  redis.call("HSET", key("catalog"), input.toolbox, blob(input.contracts))
  redis.call("HSET", key("catalog", "releases"), input.toolbox, input.release)
else
  redis.call("HDEL", key("catalog"), input.toolbox)
  redis.call("HDEL", key("catalog", "releases"), input.toolbox)
end
redis.call("SET", key("catalog", "version"), digits(now_us))
