-- Returns the generation of a crawl, which is ARGV[1] if the crawl is new.
local head = KEYS[1]
local generation = redis.call('HGET', head, 'generation')
if generation then return generation end
redis.call('HSET', head, 'generation', ARGV[1], 'created', ARGV[2])
return ARGV[1]
