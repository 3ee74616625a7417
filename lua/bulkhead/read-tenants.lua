-- Whose calls hold a fair bulkhead's permits, and whose wait. It changes nothing.
--
-- Keys   the bulkhead: see bands.lua and fair-index.lua
-- Args   the most holders to read, and the most tenants with waiters
-- Reply  JSON: holders (permit id to tenant), waiting (tenant to its number of calls), complete (none was left out)

local batch = require('lib.batch')
local bands = require('bulkhead.bands')
local fair_index = require('bulkhead.fair-index')
local members = require('bulkhead.members')

local HOLDERS, WAITERS = bands.HOLDERS, bands.WAITERS

local function read_tenants(keys, _, most, now)
  local key = keys[1]
  local index = fair_index.open(key)
  local waiting, complete = fair_index.lines_by_name(index, most)

  -- The index is corrected late, so a line may still have a call that has been promoted, or whose replica has died.
  local function discount(id)
    local tenant = fair_index.find_in_line(index, id)
    local name = tenant and fair_index.name_of(index, tenant)
    if name and waiting[name] then waiting[name] = waiting[name] - 1 end
    return name
  end
  for _, note in ipairs(members.first_between(key, WAITERS, WAITERS + now, most)) do discount(members.id_of(note)) end

  local holders = {}
  local ids = members.first_between(key, HOLDERS + now + 1, HOLDERS + bands.WIDTH - 1, most + 1)
  for i = 1, math.min(#ids, most) do
    local tenant = fair_index.find_held(index, ids[i])
    -- A replica that does not ask for fair order names no tenant.
    holders[ids[i]] = tenant and fair_index.name_of(index, tenant) or discount(ids[i]) or ''
  end
  return { cjson.encode({ holders = holders, waiting = waiting, complete = complete and #ids <= most }) }
end

return batch.run(read_tenants)
