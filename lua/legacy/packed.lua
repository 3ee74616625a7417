--#include lib/batch

local function answer(handle, keys, spec, args)
  local ok, result = pcall(handle, keys, spec, args, injected_now or redis_now)
  if ok then ok, result = pcall(cjson.encode, { result, publish_error }) end
  local json = ok and result or cjson.encode({ call_error(result), publish_error })
  return struct.pack('<i4I4', -1, #json) .. json
end
