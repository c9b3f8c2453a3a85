-- `apply_push` reads ARGV, and a staged part was another call's ARGV. Redis lets no script assign to a global.
local ARGV = ARGV
