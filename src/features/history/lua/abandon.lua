-- Removes a part of a history that no worker has kept for a week.
local args = arguments [[ HISTORY, HISTORY_FILTER ]]
local clock = require 'store/clock'

local WEEK_MS = 7 * 86400 * 1000
local reviewed = tonumber(redis.call('HGET', KEY.HISTORY, 'reviewed'))
if not reviewed or clock.ms() - reviewed < WEEK_MS then return end

local store = require 'history/store'
store.state.room, store.state.fixed = 0, 0
store.save()
if store.bytes() == 0 then redis.call('DEL', KEY.HISTORY, KEY.HISTORY_FILTER) end
