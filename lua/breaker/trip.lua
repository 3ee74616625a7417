-- The trip rules: what a closed circuit counts, and when that opens it.
--
-- streak            failures since the last success
-- buckets           the window, oldest first: at, calls, failures, slow. Each spans a tenth of it from its first call
-- callers, failers  the replicas that last made a call, and a failed or slow one: id, at. Newest first

local circuits = require('breaker.record')

local BUCKETS_PER_WINDOW = 10
-- How long a replica counts as making calls, under the rule that has no window.
local REPLICA_MEMORY_MS = 60000

local function forget_old_calls(record, rules, now)
  -- During a deploy, replicas whose rule has no window leave the others' window running.
  record.windowMs = rules.windowMs or (record.buckets and record.windowMs)
  record.buckets = circuits.filter(record.buckets, function(bucket) return now - bucket.at < record.windowMs end)
  local function is_recent(replica) return now - replica.at < (rules.windowMs or REPLICA_MEMORY_MS) end
  record.callers = circuits.filter(record.callers, is_recent)
  record.failers = circuits.filter(record.failers, is_recent)
end

-- Only the newest `most` can matter, so the list stays short in a fleet of any size.
local function with_replica(list, id, most, now)
  local newest = { { id = id, at = now } }
  for _, entry in ipairs(list or {}) do
    if entry.id ~= id and #newest < most then newest[#newest + 1] = entry end
  end
  return newest
end

-- A replica counts from when it asks, since a sick one may fail many times before a healthy one's call ends.
local function note_caller(record, rules, id, now)
  if rules.minimumReplicas > 1 then record.callers = with_replica(record.callers, id, rules.minimumReplicas, now) end
end

-- Notes where a run came from, and says whether enough replicas are failing.
local function replicas_agree(record, rules, run, id, now)
  local most = rules.minimumReplicas
  if most == 1 then return true end
  if run.failed or run.slow then
    record.failers = with_replica(record.failers, id, most, now)
    return #record.failers >= #record.callers
  end
  if rules.consecutiveFailures then record.failers = nil end
  return false
end

local function current_bucket(record, now)
  record.buckets = record.buckets or {}
  local bucket = record.buckets[#record.buckets]
  if not bucket or (now - bucket.at) * BUCKETS_PER_WINDOW >= record.windowMs then
    bucket = { at = now, calls = 0, failures = 0, slow = 0 }
    table.insert(record.buckets, bucket)
  end
  return bucket
end

local function window_cause(rules, calls, failures, slow)
  if rules.failures then return failures >= rules.failures and 'failures' end
  if calls < rules.minimumCalls then return false end
  if failures > 0 and failures / calls >= rules.failureRate then return 'failure-rate' end
  return slow > 0 and rules.slowCallRate and slow / calls >= rules.slowCallRate and 'slow-call-rate'
end

-- Judges the window after each call of the run, as if each had been reported alone.
local function first_window_cause(record, rules, count, failed, slowed)
  local calls, failures, slow = 0, 0, 0
  for _, bucket in ipairs(record.buckets) do
    calls = calls + bucket.calls
    failures = failures + bucket.failures
    slow = slow + bucket.slow
  end
  for n = 1, count do
    local cause = window_cause(rules, calls + n, failures + n * failed, slow + n * slowed)
    if cause then return cause end
  end
end

-- Counts a run of calls that ended alike. Returns the cause, if it opens the circuit.
local function count_run(record, rules, run, replica_id, now)
  local may_trip = replicas_agree(record, rules, run, replica_id, now) and (run.failed or run.slow)
  record.streak = run.failed and (record.streak or 0) + run.count or 0
  if rules.consecutiveFailures then
    return may_trip and record.streak >= rules.consecutiveFailures and 'consecutive-failures'
  end

  local bucket = current_bucket(record, now)
  local failed = run.failed and 1 or 0
  local slowed = run.slow and 1 or 0
  local cause = may_trip and first_window_cause(record, rules, run.count, failed, slowed)
  bucket.calls = bucket.calls + run.count
  bucket.failures = bucket.failures + run.count * failed
  bucket.slow = bucket.slow + run.count * slowed
  return cause
end

return { forget_old_calls = forget_old_calls, note_caller = note_caller, count_run = count_run }
