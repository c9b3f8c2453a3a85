# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # One request, and all that the tab uses of Sidekiq's action for it.
      class Request
        MESSAGES = "oxide_messages"
        # A session is often a cookie of 4 kB.
        LONGEST_MESSAGE = 280
        MOST_MESSAGES = 6
        OWN_PATH = %r{\Aoxide(/[\w/-]*)?(\?[\w%&=+.*-]*)?\z}

        # The request lacks something, or has a value that no page offers.
        class Unusable < Error; end

        # It asks about an action that the visitor may not take.
        class Refused < Error; end

        def initialize(action)
          @action = action
          @rack = action.request
        end

        # Nil unless it is there, as text that is not empty.
        def param(name) = @rack.params[name].then { _1 if _1.is_a?(String) && !_1.empty? }

        def required(name) = param(name) || unusable(name)

        def choice(name, choices) = required(name).tap { unusable(name) unless choices.include?(_1) }

        def unusable(name) = raise(Unusable, t("OxideWrongField", name:))

        # Those of the query and the form that are text.
        def fields = @rack.params.select { |_, value| value.is_a?(String) }.transform_values(&:scrub)

        # The audit's entry, if this is an action.
        def audit = @rack.env[Access::Guard::AUDIT_ENTRY]

        def may_post?(path, fields) = @rack.env[Access::Guard::VISITOR].may_post?("/#{path}", fields.compact)

        # The text after the path's last slash.
        def last_segment = Rack::Utils.unescape_path(@rack.path_info.split("/").last)

        def url(path, query = {}) = "#{@action.root_path}#{with_query(path, query)}"

        # The path of this page from the UI's root, with these changes to its query.
        def here(changes = {})
          with_query(@action.current_path, @rack.GET.select { |_, value| value.is_a?(String) }.merge(changes))
        end

        # The page that a form came from, if it is one of the tab's.
        def origin(default) = param("back")&.then { _1 if _1.b.match?(OWN_PATH) } || default

        # A string from Sidekiq's locales or ours. With a count of 1, a key that ends in `_one` is used if there is one.
        def t(key, **values)
          singular = "#{key}_one"
          key = singular if values[:count] == 1 && @action.t(singular) != singular
          @action.t(key).gsub(/%\{(\w+)\}/) { Wording.value(values[Regexp.last_match(1).to_sym]) }
        end

        # Leaves a message for the next page. Its level is one of Sidekiq's label colours.
        def tell(level, key, **)
          text = t(key, **).byteslice(0, LONGEST_MESSAGE).scrub("")
          @rack.session[MESSAGES] = [*@rack.session[MESSAGES], [level, text]].last(MOST_MESSAGES)
        end

        def take_messages = @rack.session[MESSAGES] ? @rack.session.delete(MESSAGES) : []

        def csrf_tag = Html.new(@action.csrf_tag)

        def redirect(path) = @action.redirect(url(path))

        def in_sidekiq_layout(html)
          # Sidekiq's style_tag returns the tag in some versions, and adds it to the head in others.
          @action.add_to_head { %(<link rel="stylesheet" href="#{url(STYLESHEET)}" nonce="#{@action.csp_nonce}">) }
          script = Html.tag(:script, Html.new(SCRIPT), nonce: @action.csp_nonce)
          @action.erb("<%= oxide_page %>", locals: { oxide_page: html + script })
        end

        private

        def with_query(path, query)
          query = URI.encode_www_form(query.compact)
          query.empty? ? path : "#{path}?#{query}"
        end
      end
    end
  end
end
