-- An override or a ban, unless it is absent or has lapsed.
local function in_force(part, now)
  if part and (not part.expiresAt or part.expiresAt > now) then return part end
end
