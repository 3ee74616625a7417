-- The index that puts a fair bulkhead's waiters in order. It has more bands in the sorted set of bands.lua, so it
-- expires, moves and is lost with the rest. Members with equal scores sort as text, so their numbers have fixed widths.
--
--   member                                band     value
--   tenant:<name>                         TENANTS  the tenant's number, for as long as it holds or waits
--   held:<id>                             HELD     its tenant's number
--   line:<turn>                           LINES    its tenant's number
--   ticket:<id> and turn:<turn>           TICKETS  the waiter's arrival number
--   next:<rank>:<held>:<since>:<id>       NEXT     0. Each tenant's first waiter. The first of these is served next
--   last:<load>:<arrival>:<id>            LAST     0. Each tenant's last waiter. The last of these is displaced next
--   served:<name>                         SERVED   the number of its latest grant, if that is among the recent ones
--   stamp:<tenant's number>               STAMPS   the grant that it counts as last served by, while it holds or waits
--
-- <since> is s<stamp>:<arrival>. With a stamp of 0 it is <arrival> alone, which sorts before that.
-- <turn> is <rank>:<arrival>:<id>, and <load> is <rank>:<waiting>:<held>. A lower <rank> is a higher priority.
-- <waiting> and <held> are the tenant's counts. A tenant has one member in NEXT and one in LAST, so a change to its
-- counts moves two members, however many of its calls wait.
--
-- The index only decides who is next. The cap rests on the bands of bands.lua alone.

local bands = require('bulkhead.bands')
local members = require('bulkhead.members')

local text = bands.text

local TENANTS, HELD, LINES = 10 * bands.WIDTH, 11 * bands.WIDTH, 12 * bands.WIDTH
local TICKETS, NEXT, LAST = 13 * bands.WIDTH, 14 * bands.WIDTH, 15 * bands.WIDTH
local SERVED, STAMPS = 18 * bands.WIDTH, 19 * bands.WIDTH

-- A tenant with none of this many latest grants counts as served just before them. That bounds what is remembered,
-- and how long a stream of new tenants can keep another waiting.
local RECENT_GRANTS = 1000

-- `changed` has the tenants that are out of NEXT and LAST, until `relist` puts them back.
local function open(key)
  return { key = key, changed = {} }
end

local function score_of(index, member)
  return tonumber(redis.call('ZSCORE', index.key, member))
end

local function add(index, member, score)
  redis.call('ZADD', index.key, text(score), member)
end

local function first_at(index, score)
  return members.first_between(index.key, score, score, 1)[1]
end

-- Returns the member and its score.
local function last_between(index, low, high)
  local last = redis.call('ZRANGE', index.key, text(high), text(low), 'BYSCORE', 'REV', 'LIMIT', '0', '1', 'WITHSCORES')
  return last[1], last[2]
end

local function last_at(index, score)
  return (last_between(index, score, score))
end

local function unused_number(index, band)
  local _, highest = last_between(index, band, band + bands.WIDTH - 1)
  return (highest or band) - band + 1
end

local function find_tenant(index, name)
  local score = score_of(index, 'tenant:' .. name)
  return score and score - TENANTS
end

local function find_or_add_tenant(index, name)
  local tenant = find_tenant(index, name)
  if tenant then return tenant end
  tenant = unused_number(index, TENANTS)
  add(index, 'tenant:' .. name, TENANTS + tenant)
  local served = score_of(index, 'served:' .. name)
  local stamp = served and served - SERVED or math.max(0, unused_number(index, SERVED) - 1 - RECENT_GRANTS)
  add(index, 'stamp:' .. tenant, STAMPS + stamp)
  return tenant
end

-- Returns how many of the tenant's calls wait, and how many permits it holds.
local function counts_of(index, tenant)
  local waiting = members.count_between(index.key, LINES + tenant, LINES + tenant)
  local held = members.count_between(index.key, HELD + tenant, HELD + tenant)
  return waiting, held
end

local function load_of(rank, waiting, held)
  return string.format('%s:%010d:%010d', rank, waiting, held)
end

-- Returns the tenant's members of NEXT and LAST. It must have a waiter.
local function listings_of(index, tenant, waiting, held)
  local first_rank, first = string.match(first_at(index, LINES + tenant), '^line:(%d+):(.+)$')
  local last_rank, last = string.match(last_at(index, LINES + tenant), '^line:(%d+):(.+)$')
  local stamp = (score_of(index, 'stamp:' .. tenant) or STAMPS) - STAMPS
  if stamp > 0 then first = string.format('s%014d:%s', stamp, first) end
  return string.format('next:%s:%010d:%s', first_rank, held, first),
    string.format('last:%s:%s', load_of(last_rank, waiting, held), last)
end

-- Call this before any change to a tenant's members: its listings can only be found by its present counts.
local function unlist(index, tenant)
  if index.changed[tenant] then return end
  index.changed[tenant] = true
  local waiting, held = counts_of(index, tenant)
  if waiting > 0 then redis.call('ZREM', index.key, listings_of(index, tenant, waiting, held)) end
end

local function relist(index)
  for tenant in pairs(index.changed) do
    local waiting, held = counts_of(index, tenant)
    if waiting > 0 then
      local first, last = listings_of(index, tenant, waiting, held)
      redis.call('ZADD', index.key, text(NEXT), first, text(LAST), last)
    elseif held == 0 then
      redis.call('ZREMRANGEBYSCORE', index.key, text(TENANTS + tenant), text(TENANTS + tenant))
      redis.call('ZREM', index.key, 'stamp:' .. tenant)
    end
  end
  index.changed = {}
end

local function count_in_line(index)
  return members.count_in(index.key, LINES)
end

local function is_in_line(index, id)
  return score_of(index, 'ticket:' .. id) ~= nil
end

local function join_line(index, id, rank, name)
  local tenant, arrival = find_or_add_tenant(index, name), unused_number(index, TICKETS)
  local turn, ticket = string.format('%s:%014d:%s', rank, arrival, id), text(TICKETS + arrival)
  unlist(index, tenant)
  redis.call('ZADD', index.key, text(LINES + tenant), 'line:' .. turn, ticket, 'ticket:' .. id, ticket, 'turn:' .. turn)
end

-- Returns the waiter's tenant and turn, or nothing if it is not in line.
local function find_in_line(index, id)
  local ticket = score_of(index, 'ticket:' .. id)
  if not ticket then return nil end
  local turn = string.match(last_at(index, ticket), '^turn:(.+)$')
  return score_of(index, 'line:' .. turn) - LINES, turn
end

-- Returns the waiter's tenant, or nothing if it was not in line.
local function leave_line(index, id)
  local tenant, turn = find_in_line(index, id)
  if not tenant then return nil end
  unlist(index, tenant)
  redis.call('ZREM', index.key, 'line:' .. turn, 'ticket:' .. id, 'turn:' .. turn)
  return tenant
end

local function name_of(index, tenant)
  return string.sub(first_at(index, TENANTS + tenant), #'tenant:' + 1)
end

local function count_held(index, id, tenant)
  unlist(index, tenant)
  local name, grant = name_of(index, tenant), unused_number(index, SERVED)
  redis.call('ZADD', index.key, text(HELD + tenant), 'held:' .. id, text(SERVED + grant), 'served:' .. name,
    text(STAMPS + grant), 'stamp:' .. tenant)
  if grant > RECENT_GRANTS then
    redis.call('ZREMRANGEBYSCORE', index.key, text(SERVED), text(SERVED + grant - RECENT_GRANTS))
  end
end

-- Returns the tenant that the permit counts against, if it is counted.
local function find_held(index, id)
  local score = score_of(index, 'held:' .. id)
  return score and score - HELD
end

local function uncount_held(index, id)
  local tenant = find_held(index, id)
  if not tenant then return end
  unlist(index, tenant)
  redis.call('ZREM', index.key, 'held:' .. id)
end

-- The highest priority, then the tenant that holds the fewest permits, then the one served longest ago, then the
-- earliest. Someone must be in line, and the caller must take the id out of it. The listing goes at once, so that a
-- stale one cannot block the queue.
local function take_first_in_turn(index)
  relist(index)
  local listing = first_at(index, NEXT)
  redis.call('ZREM', index.key, listing)
  return members.id_of(listing)
end

-- The waiter that makes way for a new call, if any: the lowest priority, then the tenant with the most calls waiting,
-- then the one that holds the most permits, then the newest. The new call counts as waiting, and loses a tie.
local function displaced_by(index, rank, name)
  relist(index)
  local last = last_at(index, LAST)
  if not last then return nil end
  local tenant, waiting, held = find_tenant(index, name), 0, 0
  if tenant then waiting, held = counts_of(index, tenant) end
  local load, id = string.match(last, '^last:(.+):%d+:([^:]+)$')
  return load > load_of(rank, waiting + 1, held) and id or nil
end

-- Returns how many calls are in line, by tenant's name, for up to `limit` tenants. Then whether that is all of them.
local function lines_by_name(index, limit)
  local lines, from = {}, LINES
  for _ = 1, limit do
    local first = redis.call('ZRANGEBYSCORE', index.key, text(from), text(LINES + bands.WIDTH - 1), 'WITHSCORES',
      'LIMIT', '0', '1')
    if not first[2] then return lines, true end
    local score = tonumber(first[2])
    lines[name_of(index, score - LINES)] = members.count_between(index.key, score, score)
    from = score + 1
  end
  return lines, false
end

return {
  open = open,
  relist = relist,
  find_or_add_tenant = find_or_add_tenant,
  count_in_line = count_in_line,
  is_in_line = is_in_line,
  join_line = join_line,
  find_in_line = find_in_line,
  lines_by_name = lines_by_name,
  name_of = name_of,
  leave_line = leave_line,
  count_held = count_held,
  find_held = find_held,
  uncount_held = uncount_held,
  take_first_in_turn = take_first_in_turn,
  displaced_by = displaced_by,
}
