# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # acts_as_tenant carries an Active Job's tenant by itself, so most Rails apps never load its Sidekiq middleware.
      # A batch's callback is no Active Job, and would run unscoped there. This carries it in that middleware's field.
      module TenantOfCallback
        FIELD = "acts_as_tenant"

        class << self
          def store(job)
            tenant = ::ActsAsTenant.current_tenant if defined?(::ActsAsTenant.current_tenant)
            job[FIELD] ||= { "class" => tenant.class.name, "id" => tenant.id } if tenant.respond_to?(:id)
          end

          # As for an Active Job, the model's default scope does not hide the tenant.
          def restore(job, &)
            name, id = job[FIELD].values_at("class", "id") if job && job[FIELD] && defined?(::ActsAsTenant.with_tenant)
            model = name && Object.const_get(name)
            return yield if model.nil? || ::ActsAsTenant.current_tenant.then { _1.is_a?(model) && _1.id == id }

            ::ActsAsTenant.with_tenant((model.respond_to?(:unscoped) ? model.unscoped : model).find(id), &)
          end
        end
      end
    end
  end
end
