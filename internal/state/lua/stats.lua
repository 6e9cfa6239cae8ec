-- Returns names and values, by turns.
return call('HGETALL', KEYS[2])
