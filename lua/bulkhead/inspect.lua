-- Counts a bulkhead's live holders and waiters, and changes nothing.
--
-- Keys   the bulkhead: see bands.lua
-- Args   the most holders to list
-- Reply  active, queued, then for each holder listed: permit id, when it was granted, when its lease runs out

local batch = require('lib.batch')
local bands = require('bulkhead.bands')
local members = require('bulkhead.members')

local HOLDERS, WAITERS, GRANTS = bands.HOLDERS, bands.WAITERS, bands.GRANTS

local function inspect(keys, _, wanted, now)
  local key = keys[1]
  local first_live, last = HOLDERS + now + 1, HOLDERS + bands.WIDTH - 1
  local queued = members.count_between(key, WAITERS + now + 1, WAITERS + bands.WIDTH - 1)
  local reply = { members.count_between(key, first_live, last), queued }

  for _, id in ipairs(members.first_between(key, first_live, last, wanted)) do
    local lease, note, longest = unpack(redis.call('ZMSCORE', key, id, members.note_of(id), 'longest'))
    local lease_end = lease - HOLDERS
    table.insert(reply, id)
    -- A holder with no note is on its first lease, which began with its grant.
    table.insert(reply, note and note - GRANTS or lease_end + longest)
    table.insert(reply, lease_end)
  end
  return reply
end

return batch.run(inspect)
