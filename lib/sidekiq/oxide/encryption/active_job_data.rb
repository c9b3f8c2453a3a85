# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # An Active Job's serialized data, with its secrets encrypted under keys of their own.
      module ActiveJobData
        KEY = "oxide_encrypted"
        LIST_OF_CLASSES = /\A\[[A-Z][\w:]*(, [A-Z][\w:]*)*\]\z/
        # What a job carries from one run to the next, each with the part of it that may stay in clear.
        STATE = {
          "continuation" => ->(progress) { Hash.try_convert(progress)&.except("current") },
          "cursor_position" => ->(_) {},
          "attributes" => ->(_) {},
          # `retry_on` counts by a list of classes, but a continuation counts by the error's message.
          "exception_executions" => ->(counts) { Hash.try_convert(counts)&.select { |key, _| LIST_OF_CLASSES === key } }
        }.freeze

        class << self
          # Other gems also name a wrapped class, and may give it a hash of their own.
          def of(job) = Core::ActiveJobSupport.data(job)&.then { |data| data if data["arguments"].is_a?(Array) }

          def ciphertext(data) = (data[KEY] if Arguments.ciphertext?(data[KEY]))

          def progress?(data) = data.key?("#{KEY}_continuation") || data.key?("#{KEY}_cursor_position")

          def encrypted(data, job_class)
            stored = shown(data, job_class).merge(KEY => Encryption.encrypt(data["arguments"]))
            STATE.each_key do |field|
              stored["#{KEY}_#{field}"] = Encryption.encrypt(data[field]) unless stored[field] == data[field]
            end
            stored
          end

          # The job adds to its state in place, and Sidekiq's hash must not get that: handlers and the log are given it.
          def decrypted(data, subject)
            keys = { KEY => "arguments", **STATE.keys.to_h { ["#{KEY}_#{_1}", _1] } }.select { |key, _| data[key] }
            opened = keys.to_h { |key, field| [field, Encryption.decrypt(data[key], subject)] }
            data.except(*keys.keys).merge(Marshal.load(Marshal.dump(data.slice(*STATE.keys))), opened)
          end

          def shown(data, job_class)
            state = data.slice(*STATE.keys).to_h { |field, value| [field, STATE[field].call(value)] }
            data.merge(state, "arguments" => placeholders(job_class, data["arguments"]))
          end

          private

          # Sidekiq's pages name a mail by its mailer and action, and raise if its arguments have another shape.
          def placeholders(job_class, arguments)
            hidden = [Arguments::PLACEHOLDER]
            job_class.to_s == "ActionMailer::MailDeliveryJob" ? [*arguments.first(3), { "args" => hidden }] : hidden
          end
        end
      end
    end
  end
end
