-- An operator's command: hold a circuit open, hold it closed, or close it and clear its hold and counts.
--
-- Keys   record, history
-- Args   name, subject, token (unique to this call), and the command: see hold.lua
-- Reply  the state and hold that it found (JSON), then the changes made, oldest first.
--        There are none if that hold was not the expected one

local batch = require('lib.batch')
local circuits = require('breaker.record')
local holds = require('breaker.hold')

return batch.run(function(keys, _, args, now)
  local circuit = circuits.load(keys, args, now)
  local record = circuit.record
  circuits.advance(circuit, now)
  local found = cjson.encode({ state = record.state, hold = record.hold })
  if not holds.is_expected(record.hold, args) then return { found } end

  circuits.enter(circuit, {
    to = args.action == 'trip' and 'open' or 'closed', cause = args.action, at = now,
    hold = holds.set_by(args, now), reason = args.reason, by = args.by,
  })
  local _, made = circuits.save(circuit, now)
  return { found, unpack(made) }
end)
