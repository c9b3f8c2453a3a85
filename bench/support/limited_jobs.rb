# frozen_string_literal: true

# The jobs of the rows on limits and fair shares.

class Counted < Noop
  COUNT = Queue.new

  # The marks are made by count, since jobs of many keys do not end in the order of their queue.
  def perform(*)
    COUNT << nil
    note("mark") if (COUNT.size % Integer(ENV.fetch("MARK_EVERY"))).zero?
  end
end

class Spanned < Noop
  def perform(key, seconds)
    began = realtime
    sleep seconds
    note("ran", key, began:, ended: realtime)
  end
end

# Gives a class the limit in this gem's words, or in sidekiq-throttled's.
def limit(job_class, concurrency: nil, rate: nil, key: nil)
  return job_class.sidekiq_limit(concurrency:, rate:, per: (1 if rate), key:) unless defined?(Sidekiq::Throttled)

  job_class.include(Sidekiq::Throttled::Job)
  options = rate ? { threshold: { limit: rate, period: 1 } } : { concurrency: { limit: concurrency, key_suffix: key }.compact }
  job_class.sidekiq_throttle(**options)
end
