-- Notes that an import has finished. If its export is from before the last loss of data, that loss has been mended.
--
-- Keys   meta
-- Args   dataId (as the import found it), exportedAt (absent if the file has no date)
-- Reply  1, or 0 if Redis has lost data since the import began

local batch = require('lib.batch')

local function note_import(keys, _, args)
  local meta_key = keys[1]
  local id, lost_at = unpack(redis.call('HMGET', meta_key, 'id', 'lostAt'))
  if (id or '') ~= args.dataId then return { 0 } end
  -- A loss that has yet to be noticed will be dated later than any export.
  if id and args.exportedAt and args.exportedAt < (tonumber(lost_at) or math.huge) then
    redis.call('HSET', meta_key, 'restoredId', id, 'restoredFrom', string.format('%d', args.exportedAt))
  end
  return { 1 }
end

return batch.run(note_import)
