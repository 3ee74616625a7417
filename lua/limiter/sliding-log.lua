-- A list with one entry a call, oldest first: its time, a running total of costs, its own cost, and a charge id.
-- With running totals, usage is a subtraction and a wait is a search, so no decision walks the log.
--
-- first       index of the oldest entry that still counts; those before it go at the next charge
-- first_at    that entry's time, if there is one
-- first_cost  its cost
-- base        the running total before it
-- newest      time of the last entry
-- last_entry  that entry as it is stored
-- stale       the next charge replaces every entry

local clock = require('lib.clock')
local charge_ids = require('limiter.charge-id')

local pack, unpack_struct = struct.pack, struct.unpack

local ENTRY = '<i6I4I3I2'
-- Totals wrap. Differences between them are far smaller than this, so they stay exact.
local TOTALS = 2 ^ 32
local CHARGE_IDS = 2 ^ 16

-- A change to an entry rewrites every later one, so one further back than this would hold Redis up.
local MAX_REWRITE = 1000
-- The same for a late charge. It is lower, because a recovery sends one for every subject, many to a batch.
local MAX_LATE_REWRITE = 64
-- A late charge joins the next entry if that is within this part of the window, so a large fleet adds few entries.
local JOIN_WITHIN = 1 / 32

local log = { size = 15 }

-- `index` may be text, which saves Redis converting it.
local function entry_at(key, index)
  local packed = redis.call('LINDEX', key, index)
  if packed then return unpack_struct(ENTRY, packed) end
end

-- The first index from `low` on whose entry passes `test(time, total)`, or the log's length.
-- It doubles its stride and then halves it, so an answer near `low`, the usual case, takes a read or two.
local function search(key, low, test)
  local function passes(index)
    local at, total = entry_at(key, index)
    return not at or test(at, total)
  end
  local high, stride = low, 1
  while not passes(high) do low, high, stride = high + 1, high + stride, stride * 2 end
  while low < high do
    local middle = math.floor((low + high) / 2)
    if passes(middle) then high = middle else low = middle + 1 end
  end
  return low
end

function log.load(key, rule, now)
  local charge_id = charge_ids.new() % CHARGE_IDS
  local last_entry = redis.call('LINDEX', key, '-1')
  local newest, total
  if last_entry then newest, total = unpack_struct(ENTRY, last_entry) end
  if not newest or newest <= now - rule.windowMs then
    return {
      algorithm = log, key = key, used = 0, charge_id = charge_id,
      first = 0, base = 0, newest = now, stale = newest, last_entry = last_entry,
    }
  end

  local rebased = newest > now + rule.windowMs
  local cutoff = (rebased and newest or now) - rule.windowMs
  local first, at, first_total, cost = 0, entry_at(key, '0')
  if at <= cutoff then
    first = search(key, 1, function(time) return time > cutoff end)
    at, first_total, cost = entry_at(key, first)
  end
  local base = (first_total - cost) % TOTALS
  local used = (total - base) % TOTALS
  -- After a step back, everything that counted becomes one entry, made now.
  if rebased then first, base, newest, at = 0, 0, now, now end
  return {
    algorithm = log, key = key, used = used, charge_id = charge_id, rebased = rebased, stale = rebased,
    first = first, first_at = at, first_cost = cost, base = base, newest = newest, last_entry = last_entry,
  }
end

function log.keep(state, ms)
  require('limiter.ttl').keep_at_least(state.key, ms)
end

function log.reset_ms(state, rule, now)
  return state.used > 0 and state.newest + rule.windowMs - now or 0
end

-- The time until the oldest entry that counts leaves the window.
function log.detail(state, rule, now)
  return state.used > 0 and (state.first_at or now) + rule.windowMs - now or 0
end

function log.wait_ms(state, rule, excess, now)
  if state.rebased then return rule.windowMs end
  local frees_at = state.first_at
  if excess > state.first_cost then
    search(state.key, state.first + 1, function(time, total)
      local enough = (total - state.base) % TOTALS >= excess
      if enough then frees_at = time end
      return enough
    end)
  end
  return frees_at + rule.windowMs - now
end

-- Redis is slow to turn a number into text, and the TTL is nearly always the window.
local last_ttl_ms, ttl_text

function log.charge(state, rule, cost, now)
  state.used = state.used + cost
  if now > state.newest then state.newest = now end
  local entry_cost = state.stale and state.used or cost
  local total = (state.base + state.used) % TOTALS
  local entry = pack(ENTRY, state.newest, total, entry_cost, state.charge_id)
  redis.call('RPUSH', state.key, rule.note and entry .. rule.note .. '\0' or entry)
  if state.stale or state.first > 0 then redis.call('LTRIM', state.key, state.stale and -1 or state.first, -1) end

  local reset_ms = state.newest + rule.windowMs - now
  if reset_ms ~= last_ttl_ms then last_ttl_ms, ttl_text = reset_ms, string.format('%d', clock.ttl_ms(reset_ms)) end
  redis.call('PEXPIRE', state.key, ttl_text)
  return reset_ms
end

-- Puts `entries` in the place of the last `count`.
local function rewrite(key, count, entries, ttl_ms)
  redis.call('LTRIM', key, 0, -count - 1)
  if #entries > 0 then redis.call('RPUSH', key, unpack(entries)) end
  redis.call('PEXPIRE', key, clock.ttl_ms(ttl_ms))
end

-- Adds the charges of charge-late.lua, oldest first, each at its own time or in the entry just after it.
-- One that belongs more than MAX_LATE_REWRITE entries back takes the time of the entry there, and so counts for longer.
function log.insert(state, rule, charges, now)
  local key, newest, total = state.key, charges[1].at, state.base
  if state.rebased then
    log.charge(state, rule, 0, now)
  elseif state.stale then
    redis.call('DEL', key)
  elseif state.first > 0 then
    redis.call('LTRIM', key, state.first, -1)
  end

  -- The charges go after the first `kept` entries of the tail.
  local tail, kept = redis.call('LRANGE', key, -MAX_LATE_REWRITE - 1, -1), 0
  while kept < #tail and (#tail - kept > MAX_LATE_REWRITE or unpack_struct(ENTRY, tail[kept + 1]) < newest) do
    kept = kept + 1
  end
  if kept > 0 then newest, total = unpack_struct(ENTRY, tail[kept]) end

  local next_index, entries = kept + 1, {}
  -- Takes the next of the later entries, if it is from before `time`.
  local function next_before(time)
    local packed = tail[next_index]
    if not packed then return end
    local at, _, cost, charge_id = unpack_struct(ENTRY, packed)
    if at >= time then return end
    next_index = next_index + 1
    return at, cost, charge_id, packed:sub(log.size + 1)
  end
  local function append(at, cost, charge_id, note)
    newest, total = math.max(newest, at), (total + cost) % TOTALS
    entries[#entries + 1] = pack(ENTRY, newest, total, cost, charge_id) .. note
  end
  local function copy_before(time)
    for at, cost, charge_id, note in next_before, time do append(at, cost, charge_id, note) end
  end

  for _, charge in ipairs(charges) do
    copy_before(charge.at)
    local at, cost, charge_id, note = next_before(charge.at + rule.windowMs * JOIN_WITHIN)
    if not at then
      at, cost, charge_id, note = charge.at, 0, charge_ids.new() % CHARGE_IDS, rule.note and rule.note .. '\0' or ''
    end
    append(at, cost + charge.amount, charge_id, note)
    state.used = state.used + charge.amount
    charge.used, charge.reset_ms, charge.charge_id = state.used, newest + rule.windowMs - now, charge_id
  end
  copy_before(math.huge)
  state.newest = newest
  rewrite(key, #tail - kept, entries, log.reset_ms(state, rule, now))
end

-- Lowers the cost of the charge's own entry, if it still counts, and with it the total of every later one.
-- A refund that is more than MAX_REWRITE entries back is dropped.
function log.refund(state, _, amount, correction)
  if state.stale or state.used == 0 then return end
  local charged_at = correction.at + correction.resetMs - correction.windowMs
  local from = search(state.key, state.first, function(time) return time >= charged_at end)
  if entry_at(state.key, from + MAX_REWRITE) then return end

  local tail, rewritten, refunded = redis.call('LRANGE', state.key, from, -1), {}, nil
  for _, packed in ipairs(tail) do
    local at, total, cost, charge_id = unpack_struct(ENTRY, packed)
    if not refunded and at ~= charged_at then return end
    if not refunded and charge_id == correction.chargeId then
      refunded = math.min(amount, cost)
      cost = cost - refunded
    end
    total = (total - (refunded or 0)) % TOTALS
    local note = packed:sub(log.size + 1)
    if cost > 0 then rewritten[#rewritten + 1] = pack(ENTRY, at, total, cost, charge_id) .. note end
  end
  if not refunded then return end
  state.used = state.used - refunded
  rewrite(state.key, #tail, rewritten, redis.call('PTTL', state.key))
end

return log
