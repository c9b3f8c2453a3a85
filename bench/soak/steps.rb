# frozen_string_literal: true

module SoakRun
  # Runs named steps, and goes on after one that raises. On a busy machine any call can time out once, and that must not
  # end a run of hours. A step that never works is a fault, though.
  class Steps
    def initialize
      @tally = {}
    end

    # @return [Object, nil] the block's value, or nil if it raised
    def run(name)
      counts = @tally[name.to_s] ||= { "worked" => 0, "raised" => 0 }
      yield.tap { counts["worked"] += 1 }
    rescue StandardError => e
      counts.update("raised" => counts["raised"] + 1, "error" => "#{e.class}: #{e.message[0, 2000]}")
      warn "The step #{name} raised #{counts["error"]}"
      nil
    end

    # For each step that has raised: how often, how often it worked, and its last error.
    def troubled = @tally.select { |_, counts| counts["raised"].positive? }
  end
end
