-- Starts every script that runs in an open crawl. KEYS[1] is the crawl's head, and ARGV[1] the
-- generation that the caller opened.
local call, head = redis.call, KEYS[1]
if call('HGET', head, 'generation') ~= ARGV[1] then
  return redis.error_reply('DELETED the crawl')
end
