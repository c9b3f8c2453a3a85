# frozen_string_literal: true

require "rake"

# The compiled extension of one checkout, for this Ruby. It lies beside those for other Rubies.
class Extension
  include Rake::FileUtilsExt

  ABI = RUBY_VERSION[/\d+\.\d+/]
  LIBRARY = "lib/sidekiq/oxide/#{ABI}/sidekiq_oxide.#{RbConfig::CONFIG["DLEXT"]}".freeze
  SOURCES = ["{src,ext}/**/*.{rs,lua,txt,toml,rb}", "Cargo.{toml,lock}"].freeze

  def initialize(root)
    @root = root
    @profile = ENV.fetch("PROFILE", "release")
    @folder = path("tmp/build/#{ABI}/#{@profile}")
    @compiled = File.join(@folder, File.basename(LIBRARY))
  end

  def build
    compile unless uptodate?(@compiled, Dir.glob(SOURCES, base: @root).map { path(_1) })
    install unless File.identical?(@compiled, path(LIBRARY))
  end

  private

  def path(name) = File.join(@root, name)

  def compile
    warn "Compiling the extension (#{@profile}). The first time takes a few minutes, for about 130 crates."
    # Every Ruby's build shares the compiled dependencies.
    env = { "CARGO_BUILD_BUILD_DIR" => path("target"), "RB_SYS_CARGO_PROFILE" => @profile }
    mkdir_p @folder
    # A new file, so that a running process keeps the library that it has mapped.
    rm_f @compiled
    # With this variable set, rb_sys takes the build for RubyGems' own, and ignores the profile.
    configuring = env.merge("SOURCE_DATE_EPOCH" => nil)
    sh configuring, RbConfig.ruby, path("ext/sidekiq_oxide/extconf.rb"), chdir: @folder, out: File::NULL
    sh env, "make", "--silent", chdir: @folder, out: File::NULL
  end

  def install
    mkdir_p File.dirname(path(LIBRARY))
    ln @compiled, path(LIBRARY), force: true
  end
end
