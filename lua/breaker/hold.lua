-- An operator's hold, on one circuit or on all of a breaker's subjects.
--
-- A command has action ('trip', 'bypass' or 'reset'), reason and by, and may have:
-- forMs or expiresAt  when the hold ends
-- since               when it began, for a hold that is being restored
-- expected            the hold to replace (type, since), or false for none
-- inherited           the breaker's hold, which an operator sees on a subject that has none of its own

-- The hold that a command sets. A reset sets none.
local function set_by(command, now)
  if command.action == 'reset' then return nil end
  return {
    type = command.action, reason = command.reason, by = command.by, since = command.since or now,
    expiresAt = command.expiresAt or (command.forMs and now + command.forMs),
  }
end

-- Whether a command may replace `hold`, which is nil if none is in force.
local function is_expected(hold, command)
  local expected = command.expected
  if expected == nil then return true end
  if not expected then return not hold end
  local shown = hold or command.inherited
  return shown ~= nil and shown.type == expected.type and shown.since == expected.since
end

return { set_by = set_by, is_expected = is_expected }
