# frozen_string_literal: true

require "json"
require "net/http"

# Reads a demo worker's spans from its log, and its metrics from its port.
class DemoTelemetry
  SHOWN = /\Asidekiq_(jobs_success_total|oxide_recoveries_total|queue_size|scheduler_poll_age)/

  def initialize(worker, port)
    @worker = worker
    @port = port
  end

  def print_trace
    spans = Waiting.eventually do
      exported = @worker.log.lines.grep(/\A\{.*\}$/).map { |line| JSON.parse(line) }
      exported.group_by { |span| span["trace_id"] }.values.find { |trace| trace.size == 3 }
    end
    print_tree(spans, spans.find { |span| span["parent_span_id"].match?(/\A0+\z/) })
  end

  def metrics
    Waiting.eventually do
      text = Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get("/metrics").body }
      text.lines.grep(SHOWN) if text.include?("queue_size")
    end
  end

  private

  def print_tree(spans, span, branch = "")
    puts "#{branch}#{span["name"]} (#{(span["seconds"] * 1000).round(2)} ms)"
    children = spans.select { |child| child["parent_span_id"] == span["span_id"] }
    children.each { |child| print_tree(spans, child, "#{" " * branch.size}`- ") }
  end
end
