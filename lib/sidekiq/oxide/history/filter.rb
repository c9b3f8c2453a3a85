# frozen_string_literal: true

require_relative "../encryption"
require_relative "../job_context"

module Sidekiq
  module Oxide
    module History
      # Tells the crate and Redis what a record must not have. Neither can run Ruby's patterns and blocks, so each of
      # Rails' `filter_parameters` becomes a word which every key that it filters contains. In doubt that is the empty
      # word, which filters every value of a hash.
      module Filter
        GROUP_OR_ANCHOR = /\(\?[mix]*(-[mix]+)?:|\(|\)|\\[Azb]|[\^$]/
        WORD = /\A([[:word:] -]|\\[. -])*\z/

        class << self
          def settings
            bookkeeping = JobContext::Bookkeeping
            { words: parameters.flat_map { words_of(_1) }.uniq, open_classes:, secret_classes:,
              skipped: (bookkeeping::IN_PAYLOAD | bookkeeping::IN_ACTIVE_JOB).to_a }
          end

          # Whether its jobs can have secrets that their payloads do not mark.
          def secret?(job_class) = hides_arguments?(job_class) || Encryption.wanted_by_class?(job_class)

          # True too if its class cannot be asked.
          def hides_arguments_of?(job)
            job["wrapped"] ? Core::JobOptions.class_named(job["wrapped"]).then { !_1 || hides_arguments?(_1) } : false
          rescue StandardError, ScriptError
            true
          end

          private

          # Active Job's own switch for sensitive arguments.
          def hides_arguments?(job_class) = job_class.respond_to?(:log_arguments?) && !job_class.log_arguments?

          def parameters
            application = ::Rails.application if defined?(::Rails.application)
            application ? application.config.filter_parameters : []
          end

          # A filter with dots names a path, of which the last key is enough. Rails may have joined all into a pattern.
          def words_of(filter)
            return [""] if filter.is_a?(Proc)
            return [last_key(filter.to_s)] unless filter.is_a?(Regexp)
            return [""] if filter.options.anybits?(Regexp::EXTENDED) || filter.source.match?(/\(\?[mi]*x/)

            filter.source.gsub(GROUP_OR_ANCHOR, "\0").split("|", -1).map do |choice|
              # Groups may stand side by side, or inside a word. Any one piece is in each key that the choice matches.
              pieces = choice.split("\0")
              pieces.all?(WORD) ? last_key(pieces.max_by(&:size).to_s.delete("\\")) : (return [""])
            end
          end

          def last_key(path) = path.downcase[/[^.]*\z/]

          def open_classes
            return [] unless defined?(::ActiveJob::Base)

            ::ActiveJob::Base.descendants.reject { secret?(_1) }.filter_map(&:name)
          end

          def secret_classes
            job_classes = ObjectSpace.each_object(Job::Options::ClassMethods).grep(Class)
            job_classes.select { _1.name && Encryption.wanted_by_class?(_1) }.map(&:name)
          end
        end
      end
    end
  end
end
