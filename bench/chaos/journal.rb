# frozen_string_literal: true

module ChaosRun
  # What the jobs did, kept outside Redis. It is not in the sandbox's events, all of which are read at each worker's boot.
  module Journal
    FILE = "journal"

    # One write is one line, whichever process makes it.
    def self.record(event, id, at = Time.now) = File.write(File.join(ENV.fetch("SANDBOX"), FILE), "#{event} #{id} #{at.to_f}\n", mode: "a")

    # The times of each event, by a job's number or name: `read(dir)["start"][7]`.
    def self.read(dir)
      times = Hash.new { |events, event| events[event] = {} }
      File.foreach(File.join(dir, FILE)) do |line|
        event, id, time = line.split
        (times[event][Integer(id, exception: false) || id] ||= []) << Float(time)
      end
      times
    end
  end
end
