-- Returns up to ARGV[3] entries of an index from ARGV[2] on, and their values in a hash. An entry
-- is a field of the hash behind ARGV[4] bytes that sort it.
local index, hash = KEYS[2], KEYS[3]
local entries, fields = call('ZRANGEBYLEX', index, ARGV[2], '+', 'LIMIT', 0, ARGV[3]), {}
if #entries == 0 then return {{}, {}} end
local start = ARGV[4] + 1
for i, entry in ipairs(entries) do fields[i] = string.sub(entry, start) end
return {entries, call('HMGET', hash, unpack(fields))}
