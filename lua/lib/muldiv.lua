-- Exact division of a product that is too large for Lua's numbers, which are doubles.

local LIMB = 2 ^ 15

-- Quotient and remainder of (a * b + c) / d.
-- Needs a < 2^36, b < 2^31, d < 2^36 and |c| < 2^36, or a < 2^35 with b < 2^32.
local function muldiv(a, b, c, d)
  local carried = 0
  local sum = a * b + c
  if sum > 2 ^ 52 then
    -- Long division, a limb of b at a time, so that no intermediate reaches 2^53.
    local low = b % LIMB
    local high = a * ((b - low) / LIMB)
    local rest = high % d
    carried, sum = (high - rest) / d * LIMB, rest * LIMB + a * low + c
  end
  local remainder = sum % d
  return carried + (sum - remainder) / d, remainder
end

return { muldiv = muldiv }
