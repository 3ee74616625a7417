--#include lib/batch

local function answer(handle, keys, spec, args)
  local ok, result = pcall(handle, keys, spec, args, injected_now or redis_now)
  if ok then ok, result = pcall(cjson.encode, result) end
  return struct.pack('<i4ss', -1, ok and result or cjson.encode(call_error(result)), publish_error or '')
end
