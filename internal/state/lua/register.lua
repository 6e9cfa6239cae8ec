-- Lists a crawl if there is room, and returns 1 if it is listed. A crawl that is listed already
-- gets the new ticket only when renew is set.
local crawls = KEYS[1]
local name, ticket, limit, renew = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
if redis.call('HEXISTS', crawls, name) == 1 then
  if not renew then return 1 end
elseif redis.call('HLEN', crawls) >= limit then
  return 0
end
redis.call('HSET', crawls, name, ticket)
return 1
