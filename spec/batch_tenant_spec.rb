# frozen_string_literal: true

RSpec.describe "A batch in an app that has acts_as_tenant without its Sidekiq middleware" do
  let(:setup) { <<~RUBY }
    module ActsAsTenant
      def self.current_tenant = Thread.current[:tenant]

      def self.with_tenant(tenant)
        Thread.current[:tenant] = tenant
        yield
      ensure
        Thread.current[:tenant] = nil
      end
    end
    Account = Struct.new(:id) { def self.find(id) = new(id) }
    class Import
      def first(_) = nil
      def second(_) = note("step", ActsAsTenant.current_tenant&.id)
      def on_finish(*) = note("finish", ActsAsTenant.current_tenant&.id)
    end
  RUBY

  it "runs its later steps and its callbacks under its tenant" do
    script(<<~RUBY, setup:)
      [Account.new(7), nil].each do |account|
        ActsAsTenant.with_tenant(account) { Sidekiq::Oxide::Batch.new.on(:finish, Import).steps(Import, %i[first second]) }
      end
      nil
    RUBY
    start_worker(setup:)
    await_events("finish", 2)
    expect([ids("step"), ids("finish")]).to all contain_exactly(7, nil)
  end
end
