# frozen_string_literal: true

require "rb_sys/extensiontask"
require "rubygems/package"

require_relative "rakelib/extension"
require_relative "rakelib/release"

GEMSPEC = Gem::Specification.load("sidekiq-oxide.gemspec")

# The tasks that the release workflow cross-compiles with.
RbSys::ExtensionTask.new("sidekiq_oxide", GEMSPEC) do |ext|
  ext.lib_dir = "lib/sidekiq/oxide"
  ext.source_pattern = "../../src/**/*.{rs,lua,txt}"
end

EXTENSION = Extension.new(__dir__)

desc "Build the programs that specs and benchmarks use"
task :build_tools do
  sh "cargo", "build", "--quiet", "--locked", "--examples"
end

desc "Build the extension for this Ruby, in the Cargo profile that PROFILE names"
task(:build_extension) { EXTENSION.build }

desc "Build the last release from git history into tmp/released/, for what runs beside it"
task(:build_released) { Release.new(File.expand_path("tmp/released", __dir__)).build }

desc "Build a gem for this platform and this Ruby that installs without Rust"
task :precompiled_gem, [:dir] => :build_extension do |_, arguments|
  spec = GEMSPEC.dup
  spec.platform = Gem::Platform.local
  spec.required_ruby_version = "~> #{Extension::ABI}.0"
  spec.extensions = []
  spec.dependencies.reject! { |dependency| dependency.name == "rb_sys" }
  spec.files = spec.files.grep_v(%r{\A(src/|ext/|Cargo\.)}) + [Extension::LIBRARY]
  path = File.join(mkdir_p(arguments.fetch(:dir, "pkg")).first, spec.file_name)
  puts Gem::Package.build(spec, false, false, path)
end
