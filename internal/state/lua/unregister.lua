-- Takes a crawl off the list, unless it was made again since its ticket was read.
local crawls, name, ticket = KEYS[1], ARGV[1], ARGV[2]
if redis.call('HGET', crawls, name) ~= ticket then return 0 end
return redis.call('HDEL', crawls, name)
