-- sync-fair.lua under an adaptive cap. adaptive.lua says what that adds.

local batch = require('lib.batch')
local adaptive = require('bulkhead.adaptive')
local apply = require('bulkhead.apply')
local fair = require('bulkhead.fair')

return batch.run(adaptive.wrap(apply.handler(fair)))
