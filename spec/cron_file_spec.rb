# frozen_string_literal: true

RSpec.describe "A cron file" do
  let(:clean) { "report:\n  cron: \"0 9 * * *\"\n  class: Quick\n  args: [\"café\"]\n" }

  # Each file's entries, or its error.
  def read(*files)
    paths = files.each_with_index.map { |text, index| write("#{index}.yml", text) }
    script(<<~RUBY, env: { "LANG" => "C" })
      require "sidekiq/oxide/cron/poller"
      #{paths}.map do |path|
        Sidekiq::Oxide.const_get(:Cron)::ScheduleFile.new(path, sees_classes: true).entries.map do |entry|
          [*entry.settings.values_at(:name, :cron, :class), entry.job.instance_variable_get(:@arguments).plain]
        end
      rescue Sidekiq::Oxide::ConfigurationError => e
        e.message
      end
    RUBY
  end

  it "reads the same however it was saved or written" do
    files = [clean, "\uFEFF#{clean}", clean.gsub("\n", "\r\n"), clean.tr("\n", "\r"), "\uFEFF#{clean}".encode("UTF-16LE"),
             clean.chomp, "---\n#{clean}\n\n...\n",
             clean.gsub(/(\w+):/, ':\1:'), clean.sub("class", "klass"), clean.sub("9", "<%= 3 * 3 %>"),
             "- { name: report, cron: 0 9 * * *, class: Quick, args: café, description: Daily }",
             "defaults: &defaults\n  class: Quick\n#{clean.sub("class: Quick", "<<: *defaults")}",
             "#{clean}  source: schedule\n", "#{clean}  grace_period: '60'\n  retry: '03'\n",
             "nine: &nine 0 9 * * *\n#{clean.sub('"0 9 * * *"', "*nine")}"]
    expect(read(*files)).to all(eq([["report", "0 9 * * *", "Quick", ["café"]]]))
  end

  it "may quote a retry, as ERB often does" do
    push_each = 'Sidekiq::Oxide.const_get(:Cron)::ScheduleFile.new("cron.yml", sees_classes: true).entries.each { _1.job.push }'
    write("cron.yml", %w[3 false].map { "#{clean.sub("report", "r#{_1}")}  retry: \"#{_1}\"\n" }.join)
    script("require 'sidekiq/oxide/cron/poller'; #{push_each}; nil")
    expect(redis.call("LRANGE", "queue:default", 0, -1).map { JSON.parse(_1)["retry"] }).to eq [false, 3]
  end

  it "may be empty" do
    expect(read("", "# nothing yet\n", "---\n", "{}", "[]", "\uFEFF")).to all(eq([]))
  end

  it "is refused with the entry and the cause, wherever it could be skipped or misread" do
    laughs = (1..9).map { |level| "l#{level}: &l#{level} [#{(["*l#{level - 1}"] * 9).join(",")}]\n" }.join
    faults = {
      clean.sub("0 9 * * *", "every day at nine") => /entry "report": "every day at nine" is not five fields.*needs the fugit gem/,
      clean.sub("0 9", "~ 9") => /entry "report": .*~ picks a time at random/, "#{clean}  grace_period: soon\n" => /grace_period is "soon"/,
      clean.sub("* * *", "* * * Mars/Olympus") => %r{entry "report": .*Mars/Olympus},
      clean.sub("  class: Quick\n", "") => /entry "report": it has no class/, clean.sub("args", "argz") => /entry "report": "argz" is not one of/,
      clean.sub("Quick", "Nobody") => /no class Nobody here, so the entry needs a queue/, clean.sub("Quick", "String") => /String is neither/,
      "#{clean}  status: paused\n" => /status is "paused"/, "#{clean}  retry: often\n" => /retry is "often"/, clean * 2 => /line 5: "report" appears twice/,
      "- { cron: '@daily', class: Quick }" => /entry 1: it has no name/, "- { name: a, cron: '@daily', class: Quick }\n" * 2 => /two entries are named "a"/,
      "report:" => /entry "report": it must be a hash/, "#{clean}---\n#{clean}" => /more than one YAML document/, "just text" => /must be a hash of entries/,
      clean.sub('"0 9 * * *"', "*/5 * * * *") => /line 2: .*needs quotes/, "<%= ENV.fetch('UNSET') %>" => /key not found.*UNSET/, "<% if %>" => /SyntaxError/,
      clean.sub('"0 9 * * *"', "@daily") => /line 2: .*needs quotes/, clean.gsub("  ", "\t") => /line 2: [^*]*Indent with spaces, not tabs\z/,
      clean.sub("cron: ", "cron:\u00A0") => /Line 2 has a non-breaking space/,
      clean.encode("ISO-8859-1") => /not UTF-8/, "l0: &l0 x\n#{laughs}" => /more than 100000 values/, "#" * 2_000_000 => /larger than/
    }
    expect(read(*faults.keys)).to match(faults.values.each_with_index.map { |cause, index| match(/#{index}\.yml: .*#{cause}/m) })
  end

  it "stops boot when it is missing" do
    expect(failed_boot(cron_file: "gone.yml")).to match(/cron file gone.yml: No such file/)
  end
end
