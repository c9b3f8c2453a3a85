# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # Finds the middleware that a key depends on, by running the key blocks between one middleware and the next as a
      # real job passes through them.
      class Probe
        # A key such as `rand(4)` differs from one look to the next by itself.
        LOOKS_AT_A_CHANGE = 20

        # Takes a job that may not start back out through the middleware, which must not take it for done.
        class Wait < JobRetry::Skip; end

        # A job's own middleware objects, which Sidekiq calls by index, and the chain that made them.
        class Links
          attr_reader :chain, :objects

          def initialize(chain, objects)
            @chain = chain
            @objects = objects
          end

          def after_ours = objects.index { _1.is_a?(Core::ServerMiddleware) } + 1

          def unknown?(finder) = chain.drop(after_ours).any? { finder.unknown?(_1) }
        end

        # For a worker's chain, once it has a class with rules.
        module Chain
          def retrieve
            super.tap { |objects| objects.grep(Core::ServerMiddleware).first&.links = Links.new(self, objects) }
          end
        end

        # Stands in the chain for one job.
        class Step
          def initialize(action) = @action = action

          def call(*, &) = @action.call(&)
        end

        # `bounded` runs a block as a key block may run on the job's thread.
        def initialize(finder, job, links, bounded)
          @finder = finder
          # Middleware may change the job's hash.
          @job = Marshal.load(Marshal.dump(job))
          @links = links
          @bounded = bounded
          @found = []
        end

        # Inside all middleware, yields the job's list, or its key block's error, and whether that is news. The block
        # says whether the job may start.
        def install(&block)
          first = @links.after_ours
          @ahead = @links.chain.drop(first)
          looks = @ahead.map { |entry| step { look_after(entry) } }
          @links.objects[first..] = [Step.new(method(:surround)), *@links.objects.drop(first).zip(looks).flatten(1),
                                     step { conclude(&block) }]
        end

        private

        def step
          Step.new(lambda do |&inner|
            yield
            inner.call
          end)
        end

        def surround
          @list = look
          yield
        rescue Wait
          nil
        ensure
          @finder.end_probe
        end

        def look_after(entry)
          @ahead -= [entry]
          before = @list
          is_unknown = @finder.unknown?(entry)
          # A middleware that is known to matter, and could not be rehearsed, has now set its tenant.
          @list = look if is_unknown || !before.is_a?(String)
          @found << entry if is_unknown && changed_from?(before)
        end

        def changed_from?(before) = !same?(before, @list) && LOOKS_AT_A_CHANGE.times.all? { same?(look, @list) }

        def same?(one, other) = one.is_a?(String) ? Place.same?(one, other) : one.instance_of?(other.class)

        # The job's list, or the error of its key block.
        def look
          entries = @ahead.select { @finder.runs?(_1) }
          @bounded.call do
            @finder.wait_list_through(entries, @job, live: true)
          rescue StandardError => e
            e
          end
        end

        def conclude
          # First, since other jobs go for the same slots as soon as they know of them.
          may_start = yield @list, @found.any?
          raise Wait unless @list.is_a?(String)

          @finder.learn(@links.chain, @found, @job, @list) if @found.any?
          @finder.end_probe(@job)
          raise Wait unless may_start
        end
      end
    end
  end
end
