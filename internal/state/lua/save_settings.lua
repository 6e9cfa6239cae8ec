-- Stores the next version of the settings, and returns 1, if ARGV[1] is the current version.
local settings = KEYS[1]
if (redis.call('HGET', settings, 'version') or '0') ~= ARGV[1] then return 0 end
redis.call('HSET', settings, 'version', ARGV[2], 'doc', ARGV[3])
return 1
