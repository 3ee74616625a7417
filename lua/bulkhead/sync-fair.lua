-- sync.lua for a bulkhead with `order: 'fair'`. A free place goes to the highest priority, then to the tenant that
-- holds the fewest permits, then to the one served longest ago, then to the earliest. When the queue is full, a new
-- request may displace a waiter.
--
-- Keys   the bulkhead: see bands.lua, fair-index.lua and fair.lua
-- Spec   as in sync.lua
-- Args   as in sync.lua, and claims: for each id in hold, wait and acquire, its rank and its tenant's name
-- Reply  as in sync.lua. Then, if any of this replica's waiters were displaced: 'f', and their ids

local batch = require('lib.batch')
local apply = require('bulkhead.apply')
local fair = require('bulkhead.fair')

return batch.run(apply.handler(fair))
