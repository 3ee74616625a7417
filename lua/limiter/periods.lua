-- Gives each calendar rule its `bounds` from `periods`, which has a list of times for each rule, empty for the others.
-- Returns false unless `now` is in one of them but the last: the caller's clock is far off. The script must then change nothing and
-- reply nothing, and the caller asks again with the periods around the time in that reply.
local function set_periods(rules, periods, now)
  for i, rule in ipairs(rules) do
    local bounds = periods[i]
    if rule.calendar and (now < bounds[1] or now >= bounds[#bounds - 1]) then return false end
    rule.bounds = bounds
  end
  return true
end
