# frozen_string_literal: true

RSpec.describe "The gem" do
  let(:home) { File.join(dir, "gems") }
  # Outside the checkout and its bundle. The checkout's target folder only spares compiling the dependencies again.
  let(:env) do
    [*ENV.keys.grep(/\ABUNDLER?_/), "RUBYOPT", "RUBYLIB"].to_h { [_1, nil] }.merge(
      "GEM_HOME" => home, "GEM_PATH" => [home, *Gem.path].join(":"), "CARGO_BUILD_BUILD_DIR" => File.join(Sandbox::ROOT, "target")
    )
  end
  let(:path_without_rust) { ENV.fetch("PATH").split(":").reject { File.exist?(File.join(_1, "cargo")) }.join(":") }
  let(:source_gem) { File.join(dir, "source.gem").tap { shell("gem", "-C", Sandbox::ROOT, "build", "sidekiq-oxide.gemspec", "-o", _1) } }

  # Each install compiles our two crates again, and optimising them would take most of this file's time.
  before do
    Dir.mkdir(File.join(dir, ".cargo"))
    write(".cargo/config.toml", "[profile.release.package]\nsidekiq-oxide-core.opt-level = 0\nsidekiq_oxide.opt-level = 0\n")
  end

  def shell(*, **changes) = spawn_child(*, env: env.merge(changes)).tap { raise _1.log unless _1.wait(900).success? }.log

  # RubyGems builds extensions without GEM_PATH, and rb_sys is not in this home.
  def install(gem, **)
    shell("gem", "install", "--local", "--no-document", gem, "RUBYLIB" => Gem.loaded_specs["rb_sys"].full_require_paths.join(":"), **)
  end

  # Returns where the extension was loaded from.
  def run_a_job(*launcher, **changes)
    app = write("app.rb", <<~RUBY)
      require "sidekiq/oxide"
      require #{File.join(Sandbox::ROOT, "spec/fixtures/jobs").inspect}
      Quick.perform_async($LOADED_FEATURES.grep(/sidekiq_oxide\\./).first)
    RUBY
    spawn_child(*launcher, "-r", app, env: env.merge(changes)).await("reliable fetch")
    await_events("done").first["id"]
  end

  it "ships all its sources, its docs and the files that those offer" do
    sources = Dir["{docs,exe,ext,lib,sig,src}/**/*", base: Sandbox::ROOT].select { File.file?(File.join(Sandbox::ROOT, _1)) }.grep_v(/\.(so|bundle)\z/)
    wanted = [*sources, *Manual.pages.map(&:name), "examples/alerts.yml", "examples/grafana.json"]
    expect(wanted - Gem::Specification.load(File.join(Sandbox::ROOT, "sidekiq-oxide.gemspec")).files).to be_empty
  end

  it "installs from source, and runs a job and its command" do
    install(source_gem)
    expect(run_a_job(RbConfig.ruby, Sandbox::SIDEKIQ)).to start_with File.realpath(home)
    expect(shell(RbConfig.ruby, File.join(home, "bin/sidekiq-oxide"), "status")).to include "alive"
  end

  it "installs from a Gemfile line with a git URL", :one_stack do
    files = Gem::Specification.load(File.join(Sandbox::ROOT, "sidekiq-oxide.gemspec")).files + ["sidekiq-oxide.gemspec"]
    files.each { FileUtils.cp(File.join(Sandbox::ROOT, _1), FileUtils.mkdir_p(File.dirname(File.join(dir, "repo", _1))).first) }
    shell("sh", "-c", "cd repo && git init -q && git add . && git -c user.name=spec -c user.email=spec@example.com commit -qm gem")
    write("Gemfile", %(gem "sidekiq-oxide", git: "file://#{dir}/repo"\n))
    shell("bundle", "install")
    expect(run_a_job("bundle", "exec", "sidekiq")).to start_with File.realpath(home)
  end

  it "installs precompiled, and runs a job with no Rust on PATH", :one_stack do
    gem = spawn_child("rake", "-C", Sandbox::ROOT, "precompiled_gem[#{dir}]").tap { _1.wait(900) }.log[/^\S+\.gem$/]
    install(gem, "PATH" => path_without_rust)
    expect(run_a_job(RbConfig.ruby, Sandbox::SIDEKIQ, "PATH" => path_without_rust)).to start_with File.realpath(home)
  end

  it "says in one line that it cannot be installed on another kind of Ruby" do
    ["Object.send(:remove_const, :RUBY_ENGINE); RUBY_ENGINE = 'jruby'", "def Gem.win_platform? = true"].each do |pretence|
      expect { shell(RbConfig.ruby, "-e", "#{pretence}; load ARGV[0]", File.join(Sandbox::ROOT, "ext/sidekiq_oxide/extconf.rb")) }
        .to raise_error(/\Asidekiq-oxide needs CRuby on 64-bit Linux or macOS.*\n\z/)
    end
  end

  it "says in one line what a source install lacks" do
    expect { install(source_gem, "PATH" => path_without_rust) }.to raise_error(/^sidekiq-oxide needs cargo .*: install Rust/)
    next if RUBY_PLATFORM.include?("darwin")

    expect { install(source_gem, "LIBCLANG_PATH" => dir) }.to raise_error(/^sidekiq-oxide needs libclang .*: install libclang-dev/)
  end
end
