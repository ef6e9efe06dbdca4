-- Runs and calls as Lua tables. A script changes them in memory and `commit` writes them back.
--
-- ARGV[1] is the key prefix and ARGV[2] the script's named inputs, as JSON. Whatever holds a
-- user's data comes as a further argument that an input points to, and is never decoded here:
-- cjson would turn [] into {} and round big integers.
local PREFIX, input = ARGV[1], cjson.decode(ARGV[2])

local HOUR_MS = 3600000
-- Well within what Lua can unpack, and even, so that no field is parted from its value.
local MOST_ARGUMENTS = 1000

local clock = redis.call("TIME")
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

local function blob(position)
  return position and ARGV[2 + position]
end

local function key(kind, name, part)
  if part then return PREFIX .. ":" .. kind .. ":" .. name .. ":" .. part end
  return name and PREFIX .. ":" .. kind .. ":" .. name or PREFIX .. ":" .. kind
end

-- Lua prints only 14 digits by itself, and a time in microseconds has 16.
local function digits(number)
  return string.format("%.0f", number)
end

-- For a command with any number of values. Returns the last reply.
local function call_with_all(command, name, values)
  local reply
  for from = 1, #values, MOST_ARGUMENTS do
    reply = redis.call(command, name, unpack(values, from, math.min(from + MOST_ARGUMENTS - 1, #values)))
  end
  return reply
end

-- For a key that many runs share: it outlives every one of them.
local function keep_until(name, at)
  if redis.call("PEXPIRETIME", name) < at then
    redis.call("PEXPIREAT", name, at + HOUR_MS)
  end
end

local runs, loaded = {}, {}

-- What belongs to this execution alone sits behind a metatable, where cjson does not look.
local function with_scratch(record, scratch)
  scratch.__index = scratch
  return setmetatable(record, scratch)
end

local function open_run(id, state)
  local run = with_scratch(state, {
    id = id, key = key("run", id), calls = {}, changed = {}, events = {}, work = { due = now },
  })
  runs[id] = run
  loaded[#loaded + 1] = run
  return run
end

-- Returns the run, or nil and why not.
local function load_run(id)
  if runs[id] then return runs[id] end
  local stored = redis.call("HGET", key("run", id), "state")
  if not stored then return nil, "not_found" end
  local state = cjson.decode(stored)
  if state.format > FORMAT then return nil, "newer_format" end
  return open_run(id, state)
end

local function open_call(run, index, state)
  run.calls[index] = with_scratch(state, { run = run, index = index, ref = run.id .. "." .. index })
  return run.calls[index]
end

local function load_call(run, index)
  if run.calls[index] == nil and index < run.size then
    local stored = redis.call("HGET", run.key, "state:" .. index)
    if stored then open_call(run, index, cjson.decode(stored)) end
  end
  return run.calls[index] or nil
end

-- A ref is "<run id>.<index>". Returns the call, or nil and why not.
local function find_call(ref)
  local run_id, index = string.match(ref, "^(%w+)%.(%d+)$")
  if not run_id then return nil, "not_found" end
  local run, why = load_run(run_id)
  return run and load_call(run, tonumber(index)), why or "not_found"
end

local function calls_of(run)
  local calls = {}
  for index = 0, run.size - 1 do calls[#calls + 1] = load_call(run, index) end
  return calls
end

local function touch(call)
  call.run.changed[call.index] = true
  call.run.work.dirty = true
end

local function put(call, part, value)
  if value then redis.call("HSET", call.run.key, part .. ":" .. call.index, value) end
end

local function get(call, part)
  return redis.call("HGET", call.run.key, part .. ":" .. call.index)
end
