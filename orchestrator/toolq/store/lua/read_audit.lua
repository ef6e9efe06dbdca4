-- Reads a page of the whole audit log, in the order written.
-- Input: from, to (stream bounds).
-- Replies: ok(cursor, {position of the first, events}...), with no cursor at the end | newer_format

local PAGE = 500

local pages, cursor = {}, false
for _, entry in ipairs(redis.call("XRANGE", key("audit"), input.from, input.to, "COUNT", PAGE)) do
  local _, log, _, from, _, to = unpack(entry[2])
  if from_newer_format(log) then return "newer_format" end
  pages[#pages + 1] = { tonumber(from), redis.call("LRANGE", key("events", log), from, to) }
  cursor = entry[1]
end
return "ok", cursor, pages
