-- Returns the first ARGV[2] of the busiest hosts, and their figures.
local names = call('ZRANGEBYSCORE', KEYS[2], '-inf', '+inf', 'LIMIT', 0, ARGV[2])
if #names == 0 then return {{}, {}} end
return {names, call('HMGET', KEYS[3], unpack(names))}
