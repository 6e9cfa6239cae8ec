-- Returns the stored format, which is ARGV[1] in a database that had none.
local format = redis.call('GET', KEYS[1])
if format then return format end
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]
