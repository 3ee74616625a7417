-- A limiter's heaviest subjects are kept in one sorted set for each outcome and period, by the Space-Saving algorithm.
-- A subject that enters a full set may have been evicted before, so it inherits the lowest weight in the set.
-- Its weight is then the most calls that it may have made, and weight - inherited is the calls that it surely made.
-- A score holds both numbers: weight * INHERITED_RANGE + inherited.

local INHERITED_RANGE = 2 ^ 20

local function weight_of(score)
  return math.floor(score / INHERITED_RANGE)
end

local function count_of(score)
  return weight_of(score) - score % INHERITED_RANGE
end

-- The weight that a new subject inherits from the lowest score of a full set, as a score.
local function inherit(lowest_score)
  local inherited = math.min(weight_of(lowest_score), INHERITED_RANGE - 1)
  return inherited * INHERITED_RANGE + inherited
end

local function add(score, count)
  return score + count * INHERITED_RANGE
end

return { count_of = count_of, inherit = inherit, add = add }
