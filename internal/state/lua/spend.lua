-- Takes a unit from every quota or from none, and returns the index of the first that is used up,
-- or -1. ARGV[2] is 1 for a dry run; each quota after it is a name, a limit and a member.
local quotas, payers = KEYS[2], KEYS[3]
local used, paying = {}, {}
for i = 3, #ARGV, 3 do
  local name, limit, member = ARGV[i], tonumber(ARGV[i + 1]), ARGV[i + 2]
  local payer = member ~= '' and #name .. ':' .. name .. member
  if not payer or not paying[payer] and call('SISMEMBER', payers, payer) == 0 then
    used[name] = (used[name] or call('HGET', quotas, name) or 0) + 1
    if used[name] > limit then return i / 3 - 1 end
    if payer then paying[payer] = true end
  end
end
if ARGV[2] ~= '1' then
  for name, count in pairs(used) do call('HSET', quotas, name, count) end
  for payer in pairs(paying) do call('SADD', payers, payer) end
end
return -1
