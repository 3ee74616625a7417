-- One page of an index that is kept in lexical order.
--
-- Keys   the index
-- Args   min and max (as ZRANGEBYLEX takes them), count
-- Reply  the members

--#include lib/batch

return run_batch(function(keys, _, args)
  return redis.call('ZRANGEBYLEX', keys[1], args.min, args.max, 'LIMIT', 0, args.count)
end)
