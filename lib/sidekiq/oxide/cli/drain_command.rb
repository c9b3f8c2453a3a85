# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class DrainCommand < Command
        usage "drain [WORKER...]", "Have the workers or hosts, or all, go quiet and exit once their jobs have ended"
        audited
        option "--wait", "return only once they have exited"

        ANSWER_WAIT = 15
        POLL = 0.1
        ANSWERS = { "draining" => "is quiet, and exits once its jobs have ended",
                    "embedded" => "is quiet. It is embedded in another program, so it does not exit",
                    "monitor" => "is a monitor, which runs no jobs, and is left alone" }.freeze

        def run(*names)
          @alive = Core::Instance.current.status["processes"].select { _1["alive"] }.map { _1["identity"] }
          orders = orders_for(names)
          warn_of_stock_workers if names.empty?
          return puts "No worker is running" if orders.empty?

          answers = give(orders)
          report(answers)
          await_exits(answers.keys.select { answers[_1] == "draining" }) if options[:wait]
        end

        private

        # A name is an identity, or its start up to a colon: a host, or a host and a pid.
        def orders_for(names)
          return @alive.to_h { [_1, Drain::ALL] } if names.empty?

          names.each_with_object({}) do |name, orders|
            named = @alive.select { "#{_1}:".start_with?("#{name}:") }
            raise Error, "no worker that runs the gem is called #{name.inspect}; `status` lists them" if named.empty?

            named.each { orders[_1] = name.include?(":") ? orders.fetch(_1, Drain::ONE) : Drain::ALL }
          end
        end

        def warn_of_stock_workers
          workers = Pausing::WorkerFetches.new.stock_workers.map { _1["identity"] }
          return if workers.empty?

          warn "sidekiq-oxide: warning: workers that do not run the gem go on: #{Pausing::WorkerFetches.list(workers)}"
        end

        # Returns each worker's answer, or nil if it gave none. One that has exited meanwhile has done what was asked.
        def give(orders)
          write(orders)
          deadline = Core::Clock.monotonic + ANSWER_WAIT
          loop do
            gone = orders.keys - leases
            answers = orders.keys.zip(redis("HMGET", Native::Keys::DRAIN, *orders.keys)).to_h do |worker, word|
              [worker, ANSWERS.key?(word) ? word : ("draining" if gone.include?(worker))]
            end
            return forget(answers) if answers.values.all? || Core::Clock.monotonic >= deadline

            sleep POLL
          end
        end

        def write(orders)
          Sidekiq.redis do |redis|
            redis.multi do |all|
              all.call("HSET", Native::Keys::DRAIN, *orders.flatten)
              all.call("EXPIRE", Native::Keys::DRAIN, Drain::LIFE)
            end
          end
        end

        # Every worker reads the hash for as long as it exists.
        def forget(answers)
          answered = answers.compact.keys
          redis("HDEL", Native::Keys::DRAIN, *answered) if answered.any?
          answers
        end

        def report(answers)
          audit.count += answers.size - answers.values.count("monitor")
          answers.compact.each { |worker, word| puts "#{printable(worker)} #{ANSWERS.fetch(word)}" }
          $stdout.flush
          silent = answers.keys.reject { answers[_1] }
          return if silent.empty?

          raise Error, "no answer from #{Pausing::WorkerFetches.list(silent)}. A worker that is busy or cut off " \
                       "still drains if it hears within #{Drain::LIFE / 60} minutes; one of version 0.2 never does"
        end

        def await_exits(workers)
          sleep POLL while workers.intersect?(leases)
          puts "All have exited"
        end

        # A worker that has died is listed until it is recovered, and perhaps nobody is left to do that.
        def leases = redis("ZRANGEBYSCORE", Native::Keys::LEASES, redis("TIME").first.to_i * 1000, "+inf")

        def redis(*command) = Sidekiq.redis { _1.call(*command) }
      end
    end
  end
end
