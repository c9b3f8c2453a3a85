-- The destination of a job for which another copy stands: it goes nowhere.
return {move = function() end}
