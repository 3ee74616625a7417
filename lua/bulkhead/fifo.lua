-- First in, first out: an order for apply.lua.

local bands = require('bulkhead.bands')
local members = require('bulkhead.members')
local places = require('bulkhead.places')

local QUEUE = bands.QUEUE

local NONE = {}

local function promote(bulkhead, now)
  if bulkhead.queued == 0 or bulkhead.active >= bulkhead.limit then return NONE end
  members.save(bulkhead)
  local own, others = {}, {}
  local free = math.min(bulkhead.limit - bulkhead.active, places.MAX_SWEEP)
  for _, id in ipairs(members.first_in(bulkhead.key, QUEUE, free)) do
    table.insert(places.hand_over(bulkhead, id, now) and own or others, id)
  end
  members.save(bulkhead)
  members.wake(bulkhead.key, others)
  return own
end

return { promote = promote, request = places.grant_or_enqueue }
