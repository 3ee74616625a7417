-- What Redis gives a script, and `require`, which scripts/lib/lua.js provides.
std = {
  read_globals = {
    'KEYS', 'ARGV', 'redis', 'cjson', 'struct', 'bit', 'require',
    'math', 'string', 'table',
    'assert', 'error', 'ipairs', 'next', 'pairs', 'pcall', 'select', 'setmetatable', 'tonumber', 'tostring', 'type',
    'unpack',
  },
}
max_line_length = 120

-- Its last assignment is for the script that follows it.
files['lua/lib/integer-arguments.lua'] = { ignore = { '311/redis' } }
