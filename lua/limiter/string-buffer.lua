-- The string keys of a batch. They are all read with one command, and each is written once, by `save`.
-- A value starts with the second at which its key expires, so most writes need not touch the TTL.

-- Writes what the batch has changed. A script that sets strings calls this last.
local function save(self)
  local call, new_expiries = redis.call, self.new_expiries
  local last_expiry, expiry_text
  for key, value in pairs(self.unsaved) do
    local expiry = new_expiries[key]
    if expiry then
      -- Redis is slow to turn a number into text.
      if expiry ~= last_expiry then last_expiry, expiry_text = expiry, string.format('%d000', expiry) end
      call('SET', key, value, 'PXAT', expiry_text)
    else
      call('SETRANGE', key, '0', value)
    end
  end
end

return {
  -- What each of KEYS held when the script began, by its index, or false.
  fetched = redis.call('MGET', unpack(KEYS)),
  -- By key: the values to be written, and the expiries that have moved.
  unsaved = {},
  new_expiries = {},
  save = save,
}
