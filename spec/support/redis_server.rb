# frozen_string_literal: true

require "redis_client"
require "fileutils"

require_relative "child"
require_relative "ports"

# A throwaway Redis on a free loopback port.
class RedisServer
  attr_reader :port, :process

  def initialize(parent_dir, *options, binary: "redis-server", port: Ports.take, config: "", login: {})
    @port = port
    @login = login
    @dir = FileUtils.mkdir_p(File.join(parent_dir, "redis-#{port}")).first
    File.write(file = File.join(@dir, "redis.conf"), "port #{port}\nbind 127.0.0.1\ndir #{@dir}\n#{config}")
    @command = [binary, file, *(options.include?("--sentinel") ? [] : ["--save", ""]), *options.map(&:to_s)]
    start
  end

  def url = "redis://127.0.0.1:#{port}"

  def start(*options)
    @process = Child.new(*@command, *options, log: File.join(@dir, "log"))
    Waiting.eventually { listening? }
    self
  end

  def kill
    @client&.close
    @process.kill
  end

  # A restarted server listens before it has loaded its data.
  def call(*command, **options)
    Waiting.eventually do
      [client.call(*command, **options)]
    rescue RedisClient::CommandError => e
      raise unless e.message.start_with?("LOADING")
    end.first
  end

  def info(section) = call("INFO", section).scan(/^([^#:\r\n]+):(.*?)\r?$/).to_h

  # How often each command was called, inside scripts too.
  def command_counts = info("commandstats").to_h { |name, stats| [name.delete_prefix("cmdstat_"), stats[/calls=(\d+)/, 1].to_i] }

  def cpu_seconds = info("cpu").values_at("used_cpu_sys", "used_cpu_user").sum(&:to_f)

  private

  def client = @client ||= RedisClient.new(url:, timeout: 10, reconnect_attempts: 1, **@login)

  def listening?
    TCPSocket.new("127.0.0.1", port).close
    true
  rescue SystemCallError
    raise "Redis did not start:\n#{@process.log}" unless @process.alive?
  end
end
