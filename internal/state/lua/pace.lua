-- Takes, renews or ends a turn. Times are microseconds by Redis's clock. Returns 0, or how long
-- to wait for a turn, or -1 if that depends on when another turn ends.
local paces, action, name, turn = KEYS[2], ARGV[2], ARGV[3], ARGV[4]
local time = call('TIME')
local now = time[1] * 1e6 + time[2]

-- The last turn began at started, and by its pace the next is due. A faster pace need not wait so long.
local started, due, pausedUntil, leases = 0, 0, 0, {}
local stored = call('HGET', paces, name)
if stored then started, due, pausedUntil, leases = cmsgpack.unpack(stored) end
local held = 0
for holder, expiry in pairs(leases) do
  if expiry > now then held = held + 1 else leases[holder] = nil end
end

if action == 'take' then
  local lease, interval, concurrent = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
  local notBefore = math.max(math.min(due, started + interval), pausedUntil)
  if notBefore > now then return notBefore - now end
  if concurrent > 0 then
    if held >= concurrent then return -1 end
    leases[turn] = now + lease
  end
  started, due = now, now + interval
elseif action == 'renew' then
  leases[turn] = now + ARGV[5]
else
  leases[turn] = nil
  pausedUntil = math.max(pausedUntil, now + ARGV[5])
end
call('HSET', paces, name, cmsgpack.pack(started, due, pausedUntil, leases))
return 0
