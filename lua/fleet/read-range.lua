-- One page of an index that is kept in lexical order.
--
-- Keys   the index
-- Args   min and max (as ZRANGEBYLEX takes them), count
-- Reply  the members

local batch = require('lib.batch')

local function read_range(keys, _, args)
  return redis.call('ZRANGEBYLEX', keys[1], args.min, args.max, 'LIMIT', 0, args.count)
end

return batch.run(read_range)
