# frozen_string_literal: true

require_relative "fixtures/ending_matrix"

RSpec.describe "Each way that a job can end, at each place" do
  let(:setup) { "#{fixture("ending_matrix")}EndingMatrix.install(config)" }
  let(:cells) { EndingMatrix::CELLS }

  def kept = (queued + entries("retry") + entries("dead")).map { _1["jid"] }

  # Returns the jids that Redis has once the worker has ended.
  def run_matrix(phase, oxide:)
    FileUtils.rm_f(%w[gate events].map { File.join(dir, _1) })
    redis.call("FLUSHALL")
    cells.each { |jid| push("EndingMatrix::Job", jid:, retry: EndingMatrix::HANDLERS.include?(jid.split(".").first) ? 0 : 5) }
    worker = start_worker("-c", cells.size, "-t", 1, oxide:, setup:)
    await_events("reached", cells.size)
    give_cue(worker, phase)
    expect(worker.stop).to be_success
    kept
  end

  def give_cue(worker, phase)
    return if phase == :past_the_deadline

    worker.signal("TSTP") && await_events("quiet") if phase == :quiet
    open_gate
    eventually { (cells - ids("cued")).empty? }
  end

  %i[running quiet past_the_deadline].each do |phase|
    it "keeps every job that stock keeps, once, and runs none without bound: #{phase.to_s.tr("_", " ")}" do
      stock, ours = [false, true].map { run_matrix(phase, oxide: _1) }
      expect(stock.uniq.size).to be > cells.size / 2
      expect(stock - ours).to be_empty
      expect(ours).to eq ours.uniq
      expect(ours).to match_array cells if phase == :past_the_deadline

      open_gate
      start_worker("-c", 25, setup:)
      eventually { queued.empty? && jobs_in_working_sets.zero? }
      # The first attempt, one more for the deadline, and one for each of three recoveries.
      expect(ids("attempt").tally.values.max).to be <= 5
      expect(kept).to eq kept.uniq
    end
  end
end
