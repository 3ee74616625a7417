-- What the fleet's register holds on one policy.
--
-- Keys   names, marks, patches, the policy's declarations, the policy's counters
-- Args   the policy's id
-- Reply  nothing if it is unknown; else its patch (JSON, or ''), its counters (JSON, the totals as text),
--        then in pairs: a distinct declaration (JSON), and the ids of its replicas, separated by spaces

--#include lib/batch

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

return run_batch(function(keys, _, policy)
  local names_key, marks_key, patches_key, declarations_key, counters_key = unpack(keys)

  local known = redis.call('ZSCORE', names_key, policy)
    or redis.call('ZRANGEBYLEX', marks_key, '[' .. policy .. ':', '(' .. policy .. ';', 'LIMIT', 0, 1)[1]
  if not known then return {} end

  local reply = { redis.call('HGET', patches_key, policy) or '', counters_of(counters_key) }
  for declaration, ids in pairs(declarers_by_declaration(declarations_key)) do
    reply[#reply + 1] = declaration
    reply[#reply + 1] = table.concat(ids, ' ')
  end
  return reply
end)
