# frozen_string_literal: true

unless RUBY_ENGINE == "ruby" && !Gem.win_platform? && [nil].pack("p").bytesize == 8
  abort "sidekiq-oxide needs CRuby on 64-bit Linux or macOS, and this is #{RUBY_ENGINE} on #{RUBY_PLATFORM}: " \
        "leave it out here, as with `platforms: :mri` or `install_if` in the Gemfile"
end

require "mkmf"
require "rb_sys/mkmf"

unless find_executable0(ENV.fetch("CARGO", "cargo"))
  abort "sidekiq-oxide needs cargo to build from source: install Rust 1.91 or later from https://rustup.rs"
end

# The places where bindgen looks. Xcode's command line tools always include libclang.
libclang_dirs = ENV["LIBCLANG_PATH"] || [
  "/usr/{,local/}lib{,64}{,/*,/*/lib,/*/lib64,/llvm/*/lib,/llvm/*/lib64}",
  *ENV.fetch("LD_LIBRARY_PATH", "").split(":"),
  (`llvm-config --libdir`.chomp if find_executable0("llvm-config"))
].compact
libclang = Array(libclang_dirs).any? { |dir| File.file?(dir) || Dir["#{dir}/libclang{,-[0-9]*}.{so,so.*,dylib}"].any? }
unless libclang || RUBY_PLATFORM.include?("darwin")
  abort "sidekiq-oxide needs libclang to build from source: install libclang-dev (Debian, Ubuntu) or clang-devel " \
        "(Fedora), or set LIBCLANG_PATH"
end

create_rust_makefile("sidekiq/oxide/sidekiq_oxide") do |rust|
  rust.auto_install_rust_toolchain = false
  rust.extra_cargo_args += ["--locked"]
end
