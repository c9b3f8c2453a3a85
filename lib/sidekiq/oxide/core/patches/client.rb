# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Client middleware cannot tell whether a job reaches Redis: it may yet be cancelled, refused or run inline.
        # These methods come after it, for single and bulk pushes alike.
        module Client
          # Goes on with the client's `raw_push`, through the patches that other gems have put beneath ours. Given a
          # pipeline, it calls only `atomic_push`.
          #
          # The block takes the place of our `atomic_push`: it gets the pipeline, the jobs, and Sidekiq's own as its
          # block. Threads may share a client, so a copy of it carries the block there.
          def self.write(client, jobs, pipeline, &writer)
            copy = client.clone(freeze: false)
            copy.instance_variable_set(:@oxide_jobs, jobs)
            copy.instance_variable_set(:@oxide_writer, writer)
            pipeline ? copy.send(:atomic_push, pipeline, jobs) : instance_method(:raw_push).bind_call(copy, jobs)
          end

          private

          def raw_push(jobs) = jobs.equal?(@oxide_jobs) ? super : Push.call(self, jobs) { super }

          def atomic_push(pipeline, jobs)
            return super unless @oxide_writer

            @oxide_writer.call(pipeline, jobs) { |connection, some| super(connection, some) }
          end
        end
      end
    end
  end
end
