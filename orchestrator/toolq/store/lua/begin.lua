-- claimed -> running, awaiting, parked or settled, now that the arguments are known to be valid.
-- Input: ref, token, terms.
-- Replies: go | open | held

local call = find_call(input.ref)
if not call or call.token ~= input.token or call.phase == "settled" then return "held" end
return begin(call, input.terms)
