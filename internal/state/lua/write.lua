-- Keeps the better sighting of each URL, then records a visit. ARGV[2] and ARGV[3] are the
-- visited URL and its visit, which may be empty. Pairs of URL and sighting follow, each URL once.
local sightings, visits, frontier = KEYS[2], KEYS[3], KEYS[4]
local visited, visit = ARGV[2], ARGV[3]

-- Lua's < on strings follows the server's locale, so the 8 bytes of rank are compared as numbers.
local function better(a, b)
  local aHigh, aLow = struct.unpack('>I4I4', a)
  local bHigh, bLow = struct.unpack('>I4I4', b)
  return aHigh < bHigh or aHigh == bHigh and aLow < bLow
end

-- A sighting ends in its place: a byte that is 1 if it is queued, and 12 that sort the frontier.
local function entry(url, sighting)
  return sighting and string.byte(sighting, -13) == 1 and string.sub(sighting, -13) .. url
end

local urls = {}
for i = 4, #ARGV, 2 do urls[#urls + 1] = ARGV[i] end
if #urls > 0 then
  local known, done = call('HMGET', sightings, unpack(urls)), nil
  local changed, leaving, joining = {}, {}, {}
  for i, url in ipairs(urls) do
    local old, new = known[i], ARGV[3 + 2 * i]
    if not old or better(new, old) then
      local n = #changed
      changed[n + 1], changed[n + 2] = url, new
      done = done or call('HMGET', visits, unpack(urls))
      if not done[i] then
        local from, to = entry(url, old), entry(url, new)
        if from then leaving[#leaving + 1] = from end
        if to then
          n = #joining
          joining[n + 1], joining[n + 2] = '0', to
        end
      end
    end
  end
  -- Redis checks maxmemory only at a script's first write, so that must be one that it can refuse.
  if #changed > 0 then call('HSET', sightings, unpack(changed)) end
  if #leaving > 0 then call('ZREM', frontier, unpack(leaving)) end
  if #joining > 0 then call('ZADD', frontier, unpack(joining)) end
end

if visit ~= '' and call('HSET', visits, visited, visit) == 1 then
  local from = entry(visited, call('HGET', sightings, visited))
  if from then call('ZREM', frontier, from) end
end
return 1
