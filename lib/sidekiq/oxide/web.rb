# frozen_string_literal: true

require "sidekiq/web"

require_relative "../oxide"
require_relative "web/page"

module Sidekiq
  module Oxide
    # The "Oxide" tab of Sidekiq's Web UI. Requiring this file adds it.
    module Web
      ROOT = File.join(__dir__, "web")
      TEMPLATE = File.read(File.join(ROOT, "views/oxide.erb"), encoding: "UTF-8")

      def self.registered(app)
        app.get("/oxide") { erb TEMPLATE, locals: { page: Page.new(Instance.current.status) } }

        # A name travels in the form, since it may hold anything that a path cannot.
        app.post("/oxide/queues") do
          name, action = request.POST.values_at("name", "do")
          halt 400 unless name.is_a?(String) && !name.empty? && %w[pause resume].include?(action)
          Oxide.public_send(action, name)
          redirect "#{root_path}oxide"
        end

        app.post("/oxide/cron") do
          halt 404 unless Instance.current.with_pool { |pool| pool.run_cron_entry(request.POST["name"].to_s) }
          redirect "#{root_path}oxide"
        end
      end

      Compat.register_web(self, name: "oxide", tab: "Oxide", root_dir: ROOT)
    end
    private_constant :Web
  end
end
