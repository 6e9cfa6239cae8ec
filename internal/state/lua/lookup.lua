-- Returns the sightings and the visits of the URLs in ARGV[2] and after.
return {call('HMGET', KEYS[2], unpack(ARGV, 2)), call('HMGET', KEYS[3], unpack(ARGV, 2))}
