# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # The small pieces of markup that templates share.
      module Elements
        MOST_NAMED = 10

        private

        def tag(...) = Html.tag(...)

        def link(content, path, query = {}) = tag(:a, content, href: url(path, query))

        # An identifier. It runs left to right in any language, and a line breaks between its words if it can.
        def identifier(text)
          words = Wording.shorten(text, 1000).split(%r{(?<=[_./:])(?!:)|(?<=[a-z])(?=[A-Z])})
          tag(:bdi, Html.join(words, Html.new("<wbr>")), dir: "ltr")
        end

        def code(text) = tag(:code, text, dir: "ltr")

        def label(colour, key, **) = tag(:span, t(key, **), class: "label label-#{colour}")

        # A lesser line under a cell's value.
        def detail(*content) = tag(:small, *content, class: "oxide-detail")

        def number(count) = count && Core::Readable.number(count)

        def duration(seconds)
          seconds ? tag(:bdi, Core::Readable.duration(seconds), class: "oxide-unbroken") : t("OxideUnknown")
        end

        # Where Sidekiq's script runs, it rewords this in the user's language.
        def moment(time)
          return unless time

          time = Time.at(time).utc
          ago = Time.now - time
          text = t(ago.negative? ? "OxideIn" : "OxideAgo", time: Core::Readable.duration(ago.abs.ceil))
          tag(:time, text, datetime: time.iso8601, title: time.iso8601, dir: "auto")
        end

        def queue_link(queue) = link(identifier(queue), "queues/#{ERB::Util.url_encode(queue)}")

        def job_link(jid) = jid && link(identifier(jid), "oxide/job", jid:)

        def batch_link(bid) = link(identifier(bid), "oxide/batches/#{ERB::Util.url_encode(bid)}")

        # To Sidekiq's page for an entry of "retries" or "morgue".
        def entry_link(content, page, score, jid) = link(content, "#{page}/#{ERB::Util.url_encode("#{score}-#{jid}")}")

        # A warning about some workers, if there are any.
        def workers_notice(key, identities, **)
          return if identities.empty?

          names = identities.first(MOST_NAMED).map { identifier(_1) }
          names << "…" if identities.size > MOST_NAMED
          sentence = t(key, count: identities.size, **)
          tag(:p, sentence, " ", Html.join(names, ", "), class: "oxide-message oxide-warning")
        end

        # `subject` tells it from the other rows' for a screen reader.
        # No button leads to a question whose answer would be refused.
        def link_button(key, subject, path, query, colour: "danger")
          return if PAGES["/#{path}"]&.<(Question) && !Question.allowed?(request, path, query)

          tag(:a, t(key), class: "btn btn-#{colour} btn-xs", href: url(path, { back: request.here, **query }),
                          "aria-label": "#{t(key)}: #{subject}")
        end
      end
    end
  end
end
