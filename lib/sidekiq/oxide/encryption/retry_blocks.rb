# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # For the class of an encrypted job. Sidekiq's retry code has only the sealed error, and this gives the real one
      # to the class's own two blocks.
      #
      # A job that cannot be decrypted can run once its key is there, so neither block nor `dead: false` may drop it.
      module RetryBlocks
        @patched = ObjectSpace::WeakMap.new

        class << self
          # Each class gets it, since a subclass's own blocks would hide what its parent has.
          def install(job_class)
            return if @patched.key?(job_class) || !job_class.respond_to?(:sidekiq_retry_in_block)

            job_class.singleton_class.prepend(self)
            @patched[job_class] = true
          end

          # The block's own error may quote the real one.
          def call(block, arguments)
            return block.call(*arguments) if arguments.none?(SealedError)

            SealedError.sealing { block.call(*arguments.map { SealedError.real(_1) }) }
          end
        end

        def sidekiq_retry_in_block
          block = super or return

          proc do |*arguments|
            answer = RetryBlocks.call(block, arguments)
            answer == :discard && arguments.any?(DecryptionError) ? :kill : answer
          end
        end

        def sidekiq_retries_exhausted_block
          block = super
          proc do |job, error|
            job.delete("dead") if error.is_a?(DecryptionError)
            answer = RetryBlocks.call(block, [job, error]) if block
            answer unless error.is_a?(DecryptionError)
          end
        end
      end
    end
  end
end
