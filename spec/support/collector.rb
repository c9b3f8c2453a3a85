# frozen_string_literal: true

require "json"
require "open3"
require "webrick"
require "webrick/https"
require "zlib"

require_relative "built"
require_relative "ports"

# An OTLP receiver on loopback.
class Collector
  Span = Data.define(:name, :trace_id, :id, :parent_id, :kind, :attributes, :events, :links, :status, :resource, :trace_state)
  # The value of a histogram's point is its count.
  Point = Data.define(:name, :type, :labels, :value, :delta?, :resource, :raw)
  METRIC_TYPES = { "sum" => "counter", "gauge" => "gauge", "histogram" => "histogram" }.freeze

  attr_reader :spans, :requests
  # The points of each export of metrics.
  attr_reader :exports
  # What to answer with: an HTTP status, or :nothing.
  attr_accessor :answer

  def initialize(**)
    # Compiled within a request, it would outlast the exporter's timeout.
    @decoder = Built.tool("otlp_decoder")
    @spans = []
    @exports = []
    @requests = []
    @answer = 200
    @reply = ""
    @server = WEBrick::HTTPServer.new(BindAddress: "127.0.0.1", Port: Ports.take, AccessLog: [], Logger: WEBrick::Log.new(File::NULL), **)
    @server.mount_proc("/") { |request, response| receive(request, response) }
    @thread = Thread.new { @server.start }
    Waiting.eventually { @server.status == :Running }
  end

  def url = "http#{"s" if @server[:SSLEnable]}://127.0.0.1:#{@server[:Port]}"

  def env = { "OTEL_EXPORTER_OTLP_ENDPOINT" => url, "OTEL_BSP_SCHEDULE_DELAY" => "50" }

  def named(name) = spans.select { |span| span.name == name }

  def await(name, count = 1) = Waiting.eventually { named(name).then { _1 if _1.size >= count } }

  # Answers with a partial success. The protobuf is short enough for each length and number to be one byte.
  def reject(count, message)
    partial_success = [0x08, count, 0x12, message.bytesize, message].pack("C4a*")
    @reply = [0x0a, partial_success.bytesize, partial_success].pack("C2a*")
  end

  def kill
    @answer = 503
    @server.shutdown
    @thread.join
  end

  private

  def receive(request, response)
    body = request.body
    @requests << request
    Waiting.eventually(120) { answer != :nothing }
    response.status = answer
    response["location"] = "#{url}/elsewhere" if answer == 301
    response.body = @reply
    return unless response.status == 200

    body = Zlib.gunzip(body) if request["content-encoding"] == "gzip"
    request.path.end_with?("/v1/metrics") ? decode_metrics(body) : decode(body)
  end

  def decode_metrics(body)
    JSON.parse(Open3.capture2(@decoder, "metrics", stdin_data: body, binmode: true).first)["resourceMetrics"].each do |batch|
      @exports << batch["scopeMetrics"].flat_map { _1["metrics"] }.flat_map { |metric| points(metric, pairs(batch["resource"])) }
    end
  end

  def points(metric, resource)
    kind, data = metric.slice(*METRIC_TYPES.keys).first
    data["dataPoints"].map do |point|
      value = point["asDouble"] || point["count"].to_i
      Point.new(metric["name"], METRIC_TYPES[kind], pairs(point), value, data["aggregationTemporality"] == 1, resource, point)
    end
  end

  def decode(body)
    JSON.parse(Open3.capture2(@decoder, stdin_data: body, binmode: true).first)["resourceSpans"].each do |batch|
      @spans.concat(batch["scopeSpans"].flat_map { _1["spans"] }.map { |span| read(span, pairs(batch["resource"])) })
    end
  end

  def read(span, resource)
    Span.new(*span.values_at("name", "traceId", "spanId", "parentSpanId", "kind"), pairs(span),
             span["events"].to_h { [_1["name"], pairs(_1)] }, span["links"].map { _1.values_at("traceId", "spanId") },
             span["status"], resource, span["traceState"])
  end

  def pairs(owner) = owner["attributes"].to_h { [_1["key"], _1["value"]["intValue"]&.to_i || _1["value"].values.first] }
end
