-- Ends each lock in ARGV.
for _, lock in ipairs(ARGV) do change_lock(lock, '0') end
