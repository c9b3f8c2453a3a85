# frozen_string_literal: true

require "etc"
require "fileutils"
require "tmpdir"

require_relative "child"
require_relative "ports"

# A throwaway SQL server on a free loopback port, with its files in a folder of its own. `kill` removes both.
class DatabaseServer
  attr_reader :port, :process

  # `program` is the server's path.
  def initialize(program, *options)
    @program = program
    @options = options
    @port = Ports.take
    @dir = Dir.mktmpdir("oxide-sql")
    prepare
    start
  rescue StandardError, LoadError
    kill
    raise
  end

  def start
    @process = child(*command, *@options)
    Waiting.eventually(120) { answers? || (raise "#{@program} did not start:\n#{@process.log}" unless @process.alive?) }
    self
  end

  # Returns the URL of a new, empty database.
  def create_database
    name = "app#{@databases = @databases.to_i + 1}"
    execute("CREATE DATABASE #{name}")
    url(name)
  end

  def kill
    @process&.kill
    FileUtils.rm_rf(@dir)
  end

  private

  def child(*) = Child.new(*, log: File.join(@dir, "log"), chdir: @dir, **identity)

  def identity = {}

  def run(*) = child(*).then { raise "#{@program} could not be set up:\n#{_1.log}" unless _1.wait(120).success? }

  def data = File.join(@dir, "data")

  def root? = Process.euid.zero?

  def answers?
    execute("SELECT 1")
    true
  rescue connection_error
    false
  end
end

# PostgreSQL. It refuses to run as root, so there it runs as nobody.
class PostgresServer < DatabaseServer
  def url(database = "postgres") = "postgresql://postgres@127.0.0.1:#{port}/#{database}"

  # Each of its processes has a session of its own, so only the server can end them all.
  def kill
    @process.signal("QUIT").wait if @process&.alive?
    super
  end

  private

  def prepare
    require "pg"
    @bin = File.dirname(File.realpath(@program))
    prepare_for_nobody if root?
    run(File.join(@bin, "initdb"), "-D", data, *%w[--username=postgres --auth=trust --no-sync --locale=C --encoding=UTF8])
  end

  # The toolchain may lie in a folder that only root can enter. Its PostgreSQL cannot be moved, so it is installed again.
  def prepare_for_nobody
    File.chown(identity[:uid], identity[:gid], @dir)
    return if system("test", "-x", File.join(@bin, "initdb"), **identity)

    package = File.basename(Dir[File.join(@bin, "../conda-meta/postgresql-*.json")].first).split("-").first(2).join("=")
    system("micromamba", "create", "-q", "-y", "-p", File.join(@dir, "programs"), "-c", "conda-forge", package, exception: true)
    @bin = File.join(@dir, "programs/bin")
  end

  def identity = root? ? Etc.getpwnam("nobody").then { { uid: _1.uid, gid: _1.gid } } : {}

  def command = [File.join(@bin, "postgres"), "-D", data, "-h", "127.0.0.1", "-p", port.to_s, "-k", ""]

  def execute(sql) = PG.connect(url) { _1.exec(sql) }

  def connection_error = PG::ConnectionBad
end

# PgBouncer in transaction mode, before every database of a PostgresServer.
class PgBouncerServer < DatabaseServer
  def initialize(program, postgres)
    @postgres = postgres
    super(program)
  end

  # Rails needs both settings behind it.
  def create_database = "#{@postgres.create_database.sub(":#{@postgres.port}/", ":#{port}/")}?prepared_statements=false&advisory_locks=false"

  private

  def prepare
    File.write(File.join(@dir, "pgbouncer.ini"), <<~INI)
      [databases]
      * = host=127.0.0.1 port=#{@postgres.port} user=postgres
      [pgbouncer]
      listen_addr = 127.0.0.1
      listen_port = #{port}
      unix_socket_dir =
      auth_type = any
      pool_mode = transaction
      server_round_robin = 1
    INI
  end

  def command = [@program, *(%w[--user nobody] if root?), "pgbouncer.ini"]

  def execute(sql) = PG.connect("postgresql://postgres@127.0.0.1:#{port}/postgres") { _1.exec(sql) }

  def connection_error = PG::ConnectionBad
end

# MySQL, with as little of InnoDB's writing to disk as it allows.
class MysqlServer < DatabaseServer
  def url(database) = "mysql2://root@127.0.0.1:#{port}/#{database}"

  private

  def prepare
    require "mysql2"
    run(*mysqld, "--initialize-insecure")
  end

  def mysqld
    [File.realpath(@program), "--no-defaults", *("--user=root" if root?), "--datadir=#{data}", "--skip-log-bin", "--performance-schema=OFF",
     "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-redo-log-capacity=16M", "--innodb-use-native-aio=OFF"]
  end

  def command = [*mysqld, "--bind-address=127.0.0.1", "--port=#{port}", "--socket=", "--mysqlx=OFF"]

  def execute(sql)
    client = Mysql2::Client.new(host: "127.0.0.1", port:, username: "root")
    client.query(sql)
  ensure
    client&.close
  end

  def connection_error = Mysql2::Error::ConnectionError
end
