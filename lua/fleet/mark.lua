-- Sets or removes the mark of one hold, override or ban.
--
-- Keys   marks, mark-expiry, names, seen
-- Args   policy, mark, set (false to remove), expiresAt (absent for never)
-- Reply  nothing

--#include lib/batch
--#include fleet/marks

return run_batch(function(keys, _, args)
  if args.set then
    set_mark(keys, args.policy, args.mark, args.expiresAt)
  else
    remove_mark(keys, args.mark)
  end
  return {}
end)
