-- Takes, peeks and reservations, for any limiter. take-one.lua has a call's keys, arguments and reply.

local batch = require('lib.batch')
local string_buffer = require('limiter.string-buffer')
local take_one = require('limiter.take-one')

local reply = batch.run(take_one.take)
string_buffer:save()
return reply
