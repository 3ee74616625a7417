-- Finds the algorithm of a rule, and loads a key's state with it.
--
-- A rule is { name, algorithm, limit, windowMs, burst?, capacity, aligned?, perMember?, calendar?, warnAt?, note? }.
-- A charge stores the `note`: see notes.lua.
--
-- An algorithm is a module of functions over a `state`. Every state has its `algorithm`, its `key`, `used` (whole
-- units spent) and `charge_id`.
--
--   load(key, rule, now, keeps_debt)              returns the state as of now; writes nothing
--   wait_ms(state, rule, excess, now)             time until `excess` units have come back
--   reset_ms(state, rule, now)                    time until all have
--   charge(state, rule, cost, now)                spends, writes, and returns reset_ms
--   keep(state, ms)                               makes sure that the key lives for `ms` more
--   refund(state, rule, amount, correction, now)  gives back what is still owed for that charge
--   detail(state, rule, now)                      optional: one more number for the reply
--   insert(state, rule, charges, now)             optional: adds late charges at their own times
--   size                                          the bytes of a stored value, without a note
--   extra_size                                    optional: the bytes that may follow it, before the note
--
-- With `keeps_debt`, nothing is forgiven, although the usage may be far above the rule's capacity. It is for callers
-- whose limits may be out of date: a settle brings those of its take.
--
-- After a small step back of the clock, time stands still until the clock catches up. A step of more than a window
-- moves the state to the new time, since waiting that out could lock the subject out for any length of time.
-- `load` then sets `rebased`, and the state must be written again (a charge of 0).

-- An algorithm is loaded only when a rule uses it.
local bucket, window, log, calendar

local function load(key, rule, now, keeps_debt)
  if rule.calendar then
    calendar = calendar or require('limiter.calendar-window')
    return calendar.load(key, rule, now)
  elseif rule.algorithm == 'token-bucket' then
    bucket = bucket or require('limiter.token-bucket')
    return bucket.load(key, rule, now, keeps_debt)
  elseif rule.algorithm == 'fixed-window' then
    window = window or require('limiter.fixed-window')
    return window.load(key, rule, now)
  else
    log = log or require('limiter.sliding-log')
    return log.load(key, rule, now)
  end
end

return { load = load, KEEP_DEBT = true }
