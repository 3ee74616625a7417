-- Applies one replica's releases, renewals and requests to one bulkhead. Free places go first to calls that are already
-- running, then to the queue, then to new requests.
--
-- Keys   the bulkhead: see bands.lua
-- Spec   replica (its id), maxConcurrent, maxQueue, leaseMs
-- Args   lists, each left out if it is empty:
--          release    ids that are done, or no longer waiting
--          hold       ids that are running: renew the lease, or ask for the place again
--          grantedAt  when each of those was granted
--          wait       ids that are waiting: renew the lease, or join the queue again
--          acquire    ids that are new, in order of arrival
--        maxConcurrent and maxQueue, if this subject's differ from the spec's
-- Reply  active, queued, a letter for each id in hold, wait and acquire. Then, if anyone is or was waiting: ms until
--        the queue may move with no release (0 if it is empty), and the ids of this replica's that were promoted
--
-- The calls come as bytes: see lib/packed.lua. The usual call is decided here: it renews nothing, and the bulkhead has
-- only live holders with this replica's leaseMs, and room for every new request. Any other goes through
-- sync-packed.lua to apply.lua.
--
-- Bytes  CALL, then the ids to release and to acquire, each ending in a zero byte
-- Reply  to the usual call: active, once every request has been granted

local clock = require('lib.clock')

-- lib/packed.lua's two bytes, lease_ms, max_concurrent, max_queue, releases, acquires, JSON or ''.
-- A call that does more than release and acquire has only the JSON: a list of its spec and its arguments.
local CALL = '<xxI6I4I4I2I2s'
-- As in bands.lua, which is not required here because loading it would slow every call.
local HOLDERS, BURST_SIZE = 0, 32

if clock.past_deadline then return { clock.redis_now } end

-- The loop reads these for every call, and a local is the quickest to read.
local KEYS, calls, now = KEYS, ARGV[1], clock.now
local redis_call, pack, unpack_struct = redis.call, struct.pack, struct.unpack

-- Redis is slow to format a number, so calls with the same lease share these texts.
local last_lease_ms, lease_end, longest, ttl, first_live

local reply = { pack('<dd', clock.redis_now, now), nil }
-- The arguments of a ZREM and of a ZADD. Every call reuses the tables, since growing one is slow.
local released, entries = { '' }, { '', 'longest', '', '' }
local call_offset = clock.after_times
for index = 1, #KEYS do
  local key = KEYS[index]
  local lease_ms, max_concurrent, _, releases, acquires, json, offset = unpack_struct(CALL, calls, call_offset)
  for i = 1, releases do released[i], offset = unpack_struct('s', calls, offset) end
  for i = 1, acquires do entries[2 * i + 2], offset = unpack_struct('s', calls, offset) end

  local members, active
  if json == '' then
    local removed = releases > 0 and redis.pcall('ZREM', key, unpack(released, 1, releases))
    members = type(removed) ~= 'table' and redis.pcall('ZCARD', key)
  end

  -- An error is a table. The general code meets it again, and fails only this call.
  if type(members) == 'number' then
    -- One member is `longest`. The checks below find out whether all the others really are live holders.
    local holders = members > 1 and members - 1 or 0
    if holders + acquires == 0 then
      if members == 1 and releases < BURST_SIZE then redis_call('DEL', key) end
      active = 0
    elseif holders + acquires <= max_concurrent then
      if lease_ms ~= last_lease_ms then
        last_lease_ms = lease_ms
        lease_end = string.format('%d', HOLDERS + now + lease_ms)
        longest = string.format('%d', -lease_ms)
        ttl = string.format('%d', clock.ttl_ms(lease_ms))
      end
      if holders > 0 and not first_live then first_live = string.format('%d', HOLDERS + now + 1) end
      if holders == 0 or redis_call('ZCOUNT', key, first_live, lease_end) == holders
        and redis_call('ZSCORE', key, 'longest') == longest then
        active = holders + acquires
      end
      if active and acquires > 0 then
        entries[1] = longest
        for i = 1, acquires do entries[2 * i + 1] = lease_end end
        redis_call('ZADD', key, unpack(entries, 1, 2 * acquires + 2))
        redis_call('PEXPIRE', key, ttl)
      end
    end
  end

  reply[index + 1] = active and pack('<i4', active) or require('bulkhead.sync-packed').answer(key, CALL, call_offset)
  call_offset = offset
end
return table.concat(reply)
