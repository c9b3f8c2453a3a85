# frozen_string_literal: true

RSpec.describe "Payloads that stock Sidekiq drops" do
  let(:raw) do
    ["null", "[]", "42", ' "text"', '{"class":"Failing","args":[0,1e400],"retry":true,"jid":"infinite"}',
     %({"class":"Failing","args":[0,"\xFF"],"retry":true,"jid":"bytes"})]
  end

  before do
    push_raw(*raw)
    push("Quick", "behind")
    start_worker("-c", 1)
    await_events("done")
  end

  it "end in the dead set with their bytes and one error each, and hold nothing up" do
    dead = entries("dead")
    expect(dead.map { _1["args"].first.unpack1("m0") }).to eq raw.map(&:b)
    expect(dead).to all(include("class" => "Sidekiq::Oxide::RawPayload", "error_class" => "Sidekiq::Oxide::BadPayload"))
    expect(dead.last).to include("jid" => "bytes", "error_message" => /Failing job bytes is in the dead set, because .*JSON/)
    expect(ids("error")).to eq ["Sidekiq::Oxide::BadPayload"] * raw.size
    eventually { jobs_in_working_sets.zero? }
  end

  it "leave the Dead page working, from where they can be retried" do
    open_gate("mended")
    expect(script(<<~RUBY)).to eq [200, 200]
      require "sidekiq/web"
      require "rack/mock"
      entry = Sidekiq::DeadSet.new.find_job("bytes")
      statuses = ["/morgue", "/morgue/\#{entry.score}-bytes"].map { Rack::MockRequest.new(Sidekiq::Web).get(_1, "rack.session" => {}).status }
      entry.retry
      statuses
    RUBY
    expect(await_events("done", 2).last).to include("jid" => "bytes")
  end
end
