-- Decides a call of sync.lua that is not the usual one: it turns the call's bytes into arguments for apply.lua.

local packed = require('lib.packed')
local apply = require('bulkhead.apply')
local fifo = require('bulkhead.fifo')
local members = require('bulkhead.members')

local handle = apply.handler(fifo)

-- Returns the spec and the arguments. `format` is CALL of sync.lua.
local function read_call(format, offset)
  local lease_ms, max_concurrent, max_queue, releases, acquires, json, next_id = struct.unpack(format, ARGV[1], offset)
  if json ~= '' then return unpack(cjson.decode(json)) end

  local ids = {}
  for i = 1, releases + acquires do ids[i], next_id = struct.unpack('s', ARGV[1], next_id) end
  local spec = {
    replica = members.replica_of(ids[1]),
    maxConcurrent = max_concurrent,
    maxQueue = max_queue,
    leaseMs = lease_ms,
  }
  local args = {
    release = releases > 0 and { unpack(ids, 1, releases) } or nil,
    acquire = acquires > 0 and { unpack(ids, releases + 1) } or nil,
  }
  return spec, args
end

local function answer(key, format, offset)
  return packed.answer(handle, { key }, read_call(format, offset))
end

return { answer = answer }
