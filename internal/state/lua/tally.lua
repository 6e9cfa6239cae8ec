-- Applies changes, each a kind, a name and a value. ARGV[2] is how many of the busiest hosts to rank.
local stats, members, hosts, hostNames, topHosts = KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]

local function raise(hash, name, value)
  local old = call('HGET', hash, name)
  if not old or tonumber(value) > tonumber(old) then call('HSET', hash, name, value) end
end

local function figures(text)
  return string.match(text, '(%S+) (%S+) (%S+) (%S+) (%S+)')
end

local function addHost(name, text)
  local old = call('HGET', hosts, name)
  if old then
    local a, b = {figures(old)}, {figures(text)}
    text = string.format('%.0f %.0f %.0f %.0f %.0f',
      a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], math.max(a[5], b[5]))
  else
    call('ZADD', hostNames, '0', name)
  end
  call('HSET', hosts, name, text)
  -- Requests only grow, so a host that fell off the ranking can return only by passing here.
  call('ZADD', topHosts, -figures(text), name)
end

for i = 3, #ARGV, 3 do
  local kind, name, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if kind == 'sum' then
    call('HINCRBY', stats, name, value)
  elseif kind == 'max' then
    raise(stats, name, value)
  elseif kind == 'active' then
    raise(head, name, value)
  elseif kind == 'host' then
    addHost(name, value)
  elseif call('SADD', members, #name .. ':' .. name .. value) == 1 then
    call('HINCRBY', stats, name, 1)
  end
end
call('ZREMRANGEBYRANK', topHosts, ARGV[2], -1)
return 1
