# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Every difference between Sidekiq 7.3 and 8.
      module Compat
        SIDEKIQ_8 = Sidekiq::MAJOR >= 8
        KNOWN_VERSIONS = Gem::Requirement.new(">= 7.3", "< 8.2.a")

        class << self
          # Whether this Sidekiq's internals are ones that the gem was written against.
          def known_version? = KNOWN_VERSIONS.satisfied_by?(Gem::Version.new(Sidekiq::VERSION))

          def defines?(owner, name) = owner.method_defined?(name) || owner.private_method_defined?(name)

          # Whether the methods are all there, and as Sidekiq wrote them.
          def stock?(owner, *names) = names.all? { |name| defines?(owner, name) } && patches(owner, *names).empty?

          # Whether the method is still the one that Forwardable made for Sidekiq.
          def delegated?(owner, name)
            method = owner.instance_method(name)
            method.owner == owner && File.basename(method.source_location&.first.to_s) == "forwardable.rb"
          end

          # The method, and each that its `super` leads to.
          def definitions(owner, name)
            return [] unless defines?(owner, name)

            Enumerator.produce(owner.instance_method(name), &:super_method).take_while(&:itself)
          end

          # Each definition of these methods that is not Sidekiq's own.
          def patches(owner, *names)
            names.flat_map { |name| definitions(owner, name) }.reject { |method| sidekiqs_own?(method) }
          end

          def sidekiqs_own?(method)
            home = File.dirname(Object.const_source_location("Sidekiq::Config").first)
            method.source_location&.first&.start_with?("#{home}/") || false
          end

          def milliseconds? = SIDEKIQ_8

          # A time as the running Sidekiq writes it in a job.
          def stamp(seconds) = milliseconds? ? (seconds * 1000).to_i : seconds

          # Unlike `redis_pool`, this ignores `Sidekiq::Client.via`. It is private in 7.3.
          def own_redis_pool(config) = config.send(:local_redis_pool)

          def call_error_handler(handler, error, context, config)
            return handler.call(error, context, config) if SIDEKIQ_8 || config.send(:parameter_size, handler) != 2

            handler.call(error, { _config: config }.merge(context))
          end

          def web_application = SIDEKIQ_8 ? Sidekiq::Web::Application : Sidekiq::WebApplication

          # The pattern of the route that will serve a request, and the values of its named segments.
          def web_route(env)
            action = web_application.match(env) or return
            routes = SIDEKIQ_8 ? web_application.route_cache : web_application.instance_variable_get(:@routes)
            [routes.values.flatten.find { _1.block.equal?(action.block) }.pattern, env["rack.route_params"]]
          end

          def register_web(extension, name:, tab:, root_dir:)
            options = { name:, tab:, index: name, root_dir:, asset_paths: ["css"] }
            return Sidekiq::Web.register(extension, **options) unless SIDEKIQ_8

            Sidekiq::Web.configure { |web| web.register(extension, **options) }
          end
        end
      end
    end
  end
end
