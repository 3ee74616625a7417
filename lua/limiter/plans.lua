-- The plan that an operator has assigned to a subject. Redis stores only its name: a call brings every plan's numbers.
--
-- `plans` is that text. It has a row for each plan, `;<key>=<number>`, followed for each rule by
-- `|<limit>,<windowMs>,<burst or nothing>,<the place of its bounds in the call's periods>`.
-- A plan's key is its name, percent-encoded.

local RULE = '^|(%d+),(%d+),(%d*),(%d+)()'
-- As in take-call.ts.
local ASSIGNED = -2

-- The plan's number, and where its rules begin. Nothing, if the caller does not declare it.
local function find(plans, key)
  local _, last = plans:find(';' .. key .. '=', 1, true)
  if last then return plans:match('^(%d+)()', last + 1) end
end

-- The key and end (0 for never) of an assignment in force, if the control key holds nothing else. control.lua puts
-- them first, so that the takes of an assigned subject need not decode the JSON.
local function sole_assignment(control_text, now)
  local key, ends_at = control_text:match('^{"only":"(%S+) (%d+)"')
  ends_at = ends_at == '0' and 0 or tonumber(ends_at)
  if key and (ends_at == 0 or ends_at > now) then return key, ends_at end
end

local function read_rules(spec, key)
  local _, position = find(spec.plans, key)
  if not position then return spec.rules end
  local rules = {}
  for i, declared in ipairs(spec.rules) do
    local rule = {}
    for field, value in pairs(declared) do rule[field] = value end
    local limit, window_ms, burst, periods_index
    limit, window_ms, burst, periods_index, position = spec.plans:match(RULE, position)
    rule.limit, rule.windowMs, rule.burst = tonumber(limit), tonumber(window_ms), tonumber(burst)
    rule.capacity = rule.limit > 0 and rule.burst or rule.limit
    rule.periods_index = tonumber(periods_index)
    rules[i] = rule
  end
  return rules
end

-- The rules of a call under a plan, or its own if it does not declare that plan. Calls with the same spec share them.
local function rules_under(spec, key)
  spec.by_plan = spec.by_plan or {}
  spec.by_plan[key] = spec.by_plan[key] or read_rules(spec, key)
  return spec.by_plan[key]
end

-- The plan's number, and `rules` with its limits. Nothing, if the caller does not declare it.
local function pack_rules(plans, key, rules, format)
  local number, position = find(plans, key)
  if not number then return end
  local bytes = ''
  while #bytes < #rules do
    local limit, window_ms, burst, _
    limit, window_ms, burst, _, position = plans:match(RULE, position)
    local kind = struct.unpack(format, rules, #bytes + 1)
    bytes = bytes .. struct.pack(format, kind, tonumber(limit), tonumber(window_ms), tonumber(burst) or -1)
  end
  return { number = tonumber(number), rules = bytes }
end

-- What for_packed read last, and what pack_rules has made of it, by key.
local last_offset, last_plans, last_rules, by_key

-- For take-plain.lua: the head of the answer, and `rules`, each packed as `format`, under the assigned plan.
-- Nothing, unless the control key holds only an assignment of one of the plans, whose text is at `offset` in ARGV[1].
local function for_packed(control_text, rules, format, offset, now)
  local key, ends_at = sole_assignment(control_text, now)
  if not key then return end
  if offset ~= last_offset then
    local plans = struct.unpack('s', ARGV[1], offset)
    if plans ~= last_plans or rules ~= last_rules then by_key = {} end
    last_offset, last_plans, last_rules = offset, plans, rules
  end
  local plan = by_key[key] or pack_rules(last_plans, key, rules, format)
  by_key[key] = plan
  if plan then return struct.pack('<i4BI6', ASSIGNED, plan.number, ends_at), plan.rules end
end

return { sole_assignment = sole_assignment, rules_under = rules_under, for_packed = for_packed }
