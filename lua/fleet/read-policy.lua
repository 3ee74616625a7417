-- What the fleet's keys hold on one policy.
--
-- Keys   meta, names, marks, patches, the policy's declarations, the policy's counters
-- Args   policy (its id), knownVersion (of the declarations that the caller has; absent if it has none)
-- Reply  nothing if it is unknown; else its patch (JSON, or ''), its counters (JSON, the totals as text), and the
--        version of its declarations. Then, unless the caller has that version,
--        in pairs: a distinct declaration (JSON), and the ids of its replicas, separated by spaces

local batch = require('lib.batch')
local marks = require('fleet.marks')

local function counters_of(counters_key)
  local counters, fields = {}, redis.call('HGETALL', counters_key)
  for i = 1, #fields, 2 do counters[fields[i]] = fields[i + 1] end
  return cjson.encode(counters)
end

local function declarers_by_declaration(declarations_key)
  local groups, fields = {}, redis.call('HGETALL', declarations_key)
  for i = 1, #fields, 2 do
    local ids = groups[fields[i + 1]] or {}
    ids[#ids + 1] = fields[i]
    groups[fields[i + 1]] = ids
  end
  return groups
end

-- A new or changed declaration raises `membership`, and the removal of a replica that has gone lowers the size.
local function version_of(meta_key, declarations_key)
  local meta = redis.call('HMGET', meta_key, 'id', 'membership')
  return table.concat({ meta[1] or '', meta[2] or '', redis.call('HLEN', declarations_key) }, ' ')
end

local function read_policy(keys, _, args)
  local policy = args.policy
  local meta_key, names_key, marks_key, patches_key, declarations_key, counters_key = unpack(keys)

  local known = redis.call('ZSCORE', names_key, policy) or marks.has_any(marks_key, policy)
  if not known then return {} end

  local version = version_of(meta_key, declarations_key)
  local reply = { redis.call('HGET', patches_key, policy) or '', counters_of(counters_key), version }
  if version == args.knownVersion then return reply end
  for declaration, ids in pairs(declarers_by_declaration(declarations_key)) do
    reply[#reply + 1] = declaration
    reply[#reply + 1] = table.concat(ids, ' ')
  end
  return reply
end

return batch.run(read_policy)
