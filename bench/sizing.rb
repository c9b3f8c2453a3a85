# frozen_string_literal: true

require_relative "support/suite"

# Threads that follow the work, where jobs only wait.
class SizingRows < Suite
  JOBS = 1000
  SECONDS = 10
  SLOW_CALLS = <<~RUBY.freeze
    require "active_record"
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:", pool: 10)
    class SlowCall
      include Sidekiq::Job

      def query = ActiveRecord::Base.with_connection { _1.select_value("SELECT 1") }

      def perform
        query
        sleep #{SECONDS}
        query
        note("done")
      end
    end
  RUBY

  def waiting_jobs
    skip "max_concurrency needs Ruby 3.3.1" if RUBY_VERSION < "3.3.1"
    trial do
      process = worker(true, setup: SLOW_CALLS, max_concurrency: JOBS)
      began = now
      fill(JOBS, payload("SlowCall"))
      eventually(300) { events("done").size + job_errors.size >= JOBS }
      report "#{figure(JOBS)} jobs that wait #{SECONDS} s, on a database pool of 10",
             "#{figure(now - began)} s, #{job_errors.size} errors, #{figure(rss(process))} MB"
    end
  end
end
