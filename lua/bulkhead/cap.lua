-- An adaptive cap: the lower of two limits, each moved by the calls that have just ended.
--
-- The ceiling answers overload. Each overloaded call takes one place away, and successes slowly give places back.
--
-- Some overloads come at any load, such as the 429s of one tenant that is over its own quota. To tell them apart, a
-- check stops giving places back for a while. The ceiling then settles below what the dependency can take, so the
-- overloads that go on are the background. From then on, that many are allowed without lowering the ceiling.
--
-- The ceiling finds the dependency's limit by passing it. That is costly if a breaker then pauses all calls to obey a
-- Retry-After, so after a pause the ceiling is held below the cap that was refused.
--
-- The target answers latency, by experiment. It measures the mean latency for a round, tries a higher or a lower
-- target, and measures again. If latency moved in step with concurrency, the extra calls were only queueing, and the
-- lower target is kept. If it did not, the higher one is. So a dependency that is slow at any load keeps its cap.
--
-- unloaded_ms         the mean latency with no queueing, as far as it is known
-- variance            of latencies, as a share of their mean squared
-- step                the factor of the last move of the target
-- failed_raises       how many higher targets were tried and given up
-- slow_rounds         rounds in a row that were well above unloaded_ms
-- ran_full            calls yet to end that ran while the cap was full. Only their successes raise the ceiling
-- from, from_ms       in an experiment, the concurrency and the mean latency before it; otherwise 0
-- skip                how many more calls must end before the round starts, since they began under the old target
-- started_at, peak    when the round started, and the most permits held in it
-- count, sum_ms, sum_squares   its successes, and their latencies
-- background          overloads for each success that a lower cap does not cure
-- allowance           how many more overloads the background explains. Successes earn it
-- phase               of the check: WATCHING until one is due, then SETTLING and MEASURING
-- tally_count, tally_overloads   the successes and overloads of this phase
-- fell_from           the highest cap since the last check
-- paused_until        when the last pause ends
-- hold_until, hold_limit   until when the ceiling is held, and the highest that it may go

local clock = require('lib.clock')

local FIELDS = {
  'ceiling', 'target', 'unloaded_ms', 'variance', 'step', 'failed_raises', 'slow_rounds', 'ran_full',
  'from', 'from_ms', 'skip', 'started_at', 'peak', 'count', 'sum_ms', 'sum_squares',
  'background', 'allowance', 'phase', 'tally_count', 'tally_overloads', 'fell_from',
  'paused_until', 'hold_until', 'hold_limit',
}
local PACKED = '<' .. string.rep('d', #FIELDS)
local IDLE_TTL_MS = 3600000

local FIRST_TARGET = 20
-- At the dependency's limit, one call in 17 is then overloaded.
local SUCCESSES_PER_PLACE = 16
local MIN_ROUND_CALLS, MAX_ROUND_CALLS, MIN_ROUND_MS = 16, 500, 100
-- A round lasts until the error of its mean is this small a part of the step that it has to judge.
local STANDARD_ERRORS_PER_STEP = 6
local MAX_SETTLING_VARIANCE = 5
local MIN_STEP, MAX_STEP_UP, MAX_STEP_DOWN = 1.25, 2, 4
-- Latency moved in step with concurrency if its ratio is above the ratio of concurrency to this power.
local RAISE_EXPONENT, LOWER_EXPONENT = 0.7, 0.5
local SLOW_RATIO = 1.4
-- A lower target is tried now and then, in case unloaded_ms was measured under load.
local RAISES_PER_CHECK = 8

local WATCHING, SETTLING, MEASURING = 0, 1, 2
-- A check is due after an overload for each place, and sooner if the cap has fallen to this share of fell_from.
local MIN_CHECK_OVERLOADS, CHECK_BELOW = 8, 0.75
-- Settling takes about three latencies, since a call that times out ends later than those that succeed.
local MIN_SETTLING_CALLS, SETTLING_CALLS_PER_PLACE, MIN_MEASURED_CALLS = 8, 3, 32
-- A smaller rise may be chance, and is averaged in.
local MIN_BACKGROUND_RISE = 0.05
-- The allowance holds what this many successes earn. The background decays for each overload earned beyond that.
local ALLOWANCE_CALLS, BACKGROUND_DECAY = 64, 0.99
-- Pauses then take about a sixteenth of the time.
local HOLD_PER_PAUSE, MAX_HOLD_MS = 16, 300000

local function clamp(value, low, high)
  return math.min(math.max(value, low), high)
end

-- Where latencies vary widely, only a large step shows above the noise.
local function smallest_step(variance)
  return clamp(1 + math.sqrt(variance), MIN_STEP, MAX_STEP_UP)
end

local function load_cap(key, now)
  local packed = redis.call('GET', key)
  local values = { math.huge, FIRST_TARGET, math.huge, 1, MAX_STEP_UP }
  -- A stored value may lack the last fields, which are then 0.
  if packed then values = { struct.unpack(PACKED, packed .. string.rep('\0', 8 * #FIELDS - #packed)) } end
  local cap = {}
  for i, field in ipairs(FIELDS) do cap[field] = values[i] or 0 end
  if not packed then cap.started_at = now end
  return cap
end

local function save_cap(key, cap)
  local values = {}
  for i, field in ipairs(FIELDS) do values[i] = cap[field] end
  redis.call('SET', key, struct.pack(PACKED, unpack(values)), 'PX', clock.ttl_ms(IDLE_TTL_MS))
end

local function learned_limit(cap)
  return math.floor(math.min(cap.ceiling, cap.target))
end

-- `bounds` has minConcurrent and maxConcurrent.
local function limit_of(cap, bounds)
  return clamp(learned_limit(cap), bounds.minConcurrent, bounds.maxConcurrent)
end

-- Returns how many of the sample's overloads the background explains. While settling, every overload must count.
local function spend_allowance(cap, sample)
  local earned = cap.allowance + sample.count * cap.background
  local spent = cap.phase == SETTLING and 0 or math.min(sample.overloads, math.floor(earned))
  cap.allowance = math.min(earned - spent, cap.background * ALLOWANCE_CALLS)
  cap.background = cap.background * BACKGROUND_DECAY ^ (earned - spent - cap.allowance)
  return spent
end

local function start_phase(cap, phase)
  cap.phase, cap.tally_count, cap.tally_overloads = phase, 0, 0
  if phase == WATCHING then cap.fell_from = 0 end
end

local function learn_background(cap, measured)
  if measured > cap.background + MIN_BACKGROUND_RISE then
    cap.background, cap.allowance = measured, 0
    -- Taking those places away cured nothing. If that is wrong, a burst of overloads follows at once.
    cap.ceiling = math.max(cap.ceiling, cap.fell_from)
  else
    cap.background = (cap.background + measured) / 2
  end
end

local function check_background(cap, limit, count, overloads)
  cap.tally_count, cap.tally_overloads = cap.tally_count + count, cap.tally_overloads + overloads
  if cap.tally_overloads >= cap.tally_count + MIN_CHECK_OVERLOADS then
    -- A dependency that refuses most calls is overloaded, and what looked like background may have been the start.
    cap.background, cap.allowance = 0, 0
    start_phase(cap, WATCHING)
  elseif cap.phase == WATCHING then
    cap.fell_from = math.max(cap.fell_from, limit)
    local has_fallen = limit <= cap.fell_from * CHECK_BELOW
    local needed = has_fallen and MIN_CHECK_OVERLOADS / 2 or math.max(MIN_CHECK_OVERLOADS, limit)
    if math.min(cap.tally_overloads, cap.tally_count) >= needed then start_phase(cap, SETTLING) end
  elseif cap.phase == SETTLING then
    local needed = math.max(MIN_SETTLING_CALLS, SETTLING_CALLS_PER_PLACE * limit)
    if cap.tally_count >= needed then start_phase(cap, MEASURING) end
  elseif cap.tally_count >= math.max(MIN_MEASURED_CALLS, limit) then
    learn_background(cap, cap.tally_overloads / cap.tally_count)
    start_phase(cap, WATCHING)
  end
end

local function move_ceiling(cap, bounds, sample, in_use)
  local limit = limit_of(cap, bounds)
  if in_use >= limit then cap.ran_full = in_use end
  if cap.phase == WATCHING then
    cap.ceiling = cap.ceiling + math.min(sample.count, cap.ran_full) / SUCCESSES_PER_PLACE
  end
  cap.ran_full = math.max(0, cap.ran_full - sample.count - sample.overloads)
  local overloads = sample.overloads - spend_allowance(cap, sample)
  check_background(cap, limit, sample.count, cap.phase == WATCHING and overloads or sample.overloads)
  if overloads == 0 then return end
  -- Places that were not in use protected nothing, so they go too, but only half of the cap at a time. They stay
  -- if there is a background, since these overloads may be part of it.
  local before = math.min(cap.ceiling, cap.target)
  local kept = cap.background > MIN_BACKGROUND_RISE and before or clamp(cap.peak, before / 2, before)
  cap.ceiling = math.max(bounds.minConcurrent, kept - overloads)
end

local function hold_ceiling(cap, bounds, pause, now)
  -- The clock has stepped back.
  if cap.hold_until > now + MAX_HOLD_MS then cap.paused_until, cap.hold_until = 0, 0 end
  -- Every call that was running reports the same pause. Only the first knows the cap from before it fell.
  if pause and now >= cap.paused_until then
    -- A hold is never made longer, or pauses that come at any load would keep the ceiling falling for good.
    if now >= cap.hold_until then cap.hold_until = now + math.min(pause.ms * HOLD_PER_PAUSE, MAX_HOLD_MS) end
    cap.paused_until = math.min(now + pause.ms, cap.hold_until)
    -- The ceiling may have grown for one latency since the refused call began.
    cap.hold_limit = math.max(bounds.minConcurrent, math.floor(pause.limit * (1 - 1 / SUCCESSES_PER_PLACE)))
  end
  if now < cap.hold_until then cap.ceiling = math.min(cap.ceiling, cap.hold_limit) end
end

-- With `from`, the move is an experiment. Widely varying calls take longer to settle, since the short ones end first.
local function move_target(cap, target, step, from, from_ms)
  cap.skip = math.max(cap.peak, target) * (1 + math.min(cap.variance, MAX_SETTLING_VARIANCE))
  cap.target, cap.step, cap.from, cap.from_ms = target, step, from or 0, from_ms or 0
end

local function end_round(cap, bounds, mean_ms)
  local from, from_ms, target, variance = cap.from, cap.from_ms, cap.target, cap.variance
  local used = math.min(cap.peak, target)
  local lowered = from > target
  local raised = from > 0 and not lowered
  if mean_ms < cap.unloaded_ms then cap.unloaded_ms = math.min((cap.unloaded_ms + mean_ms) / 2, mean_ms * MIN_STEP) end
  local is_slow = mean_ms > cap.unloaded_ms * (SLOW_RATIO + math.sqrt(variance) / 4)
  cap.slow_rounds = is_slow and cap.slow_rounds + 1 or 0
  local is_check_due = cap.failed_raises % RAISES_PER_CHECK == 1

  if lowered and from_ms / mean_ms <= (from / target) ^ LOWER_EXPONENT then
    -- Fewer calls were no faster. One experiment can mislead, so it at most doubles unloaded_ms.
    cap.unloaded_ms, cap.slow_rounds = math.min(mean_ms, 2 * cap.unloaded_ms), 0
    move_target(cap, from, MIN_STEP)
  elseif raised and used > from and mean_ms / from_ms > (used / from) ^ RAISE_EXPONENT then
    cap.failed_raises = cap.failed_raises + 1
    move_target(cap, from, MIN_STEP)
  elseif used > bounds.minConcurrent and (lowered or cap.slow_rounds > 1 or is_check_due) then
    if is_check_due then cap.failed_raises = cap.failed_raises + 1 end
    local step = clamp(mean_ms / cap.unloaded_ms / MIN_STEP, smallest_step(variance), MAX_STEP_DOWN)
    move_target(cap, clamp(math.floor(used / step + 0.5), bounds.minConcurrent, used - 1), step, used, mean_ms)
  elseif not is_slow and used == target and target < bounds.maxConcurrent then
    local step = clamp(raised and cap.step * cap.step or cap.step, smallest_step(variance), MAX_STEP_UP)
    move_target(cap, clamp(math.floor(used * step + 0.5), used + 1, bounds.maxConcurrent), step, used, mean_ms)
  else
    -- With no lower target to try, this is as fast as the dependency gets.
    if used <= bounds.minConcurrent then cap.unloaded_ms = mean_ms end
    cap.step, cap.from = MIN_STEP, 0
  end
end

-- `sample` has count, sumMs and sumSquares of the calls that succeeded, and overloads. If a breaker paused all calls
-- for one of those, it has pause: its ms, and the limit that the call ran under. `in_use` counts the permits that were
-- held just before those calls ended.
local function observe(cap, bounds, sample, in_use, now)
  -- An operator has stopped all calls. They resume under the cap that was learned.
  if bounds.maxConcurrent == 0 then return end
  cap.target = clamp(cap.target, bounds.minConcurrent, bounds.maxConcurrent)
  cap.peak = math.max(cap.peak, in_use)
  move_ceiling(cap, bounds, sample, in_use)
  hold_ceiling(cap, bounds, sample.pause, now)
  if cap.skip > 0 then
    cap.skip, cap.started_at, cap.peak = cap.skip - sample.count - sample.overloads, now, in_use
    return
  end
  cap.count, cap.sum_ms = cap.count + sample.count, cap.sum_ms + sample.sumMs
  cap.sum_squares = cap.sum_squares + sample.sumSquares
  if cap.count < MIN_ROUND_CALLS or math.abs(now - cap.started_at) < MIN_ROUND_MS then return end

  local mean_ms = cap.sum_ms / cap.count
  -- A short round may have met none of the rare slow calls, so the variance falls only by half.
  local variance = math.max(cap.sum_squares / cap.count / (mean_ms * mean_ms) - 1, cap.variance / 2)
  local step = math.max(cap.step, smallest_step(variance))
  local needed = (STANDARD_ERRORS_PER_STEP / (step - 1)) ^ 2 * variance * step
  if cap.count < math.min(needed, MAX_ROUND_CALLS) then return end
  cap.variance = variance
  end_round(cap, bounds, mean_ms)
  cap.started_at, cap.peak, cap.count, cap.sum_ms, cap.sum_squares = now, in_use, 0, 0, 0
end

return {
  load = load_cap,
  save = save_cap,
  learned_limit = learned_limit,
  limit_of = limit_of,
  observe = observe,
}
