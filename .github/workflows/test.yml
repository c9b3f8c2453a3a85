name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  matrix:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest]
        ruby: ["3.2", "3.3", "3.4", "4.0"]
        sidekiq: ["~> 7.3.0", "~> 8.0.0", "~> 8.1.0"]
        include:
          - { os: macos-latest, ruby: "4.0", sidekiq: "~> 8.1.0" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      SIDEKIQ_VERSION: ${{ matrix.sidekiq }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Some specs build the last release from history.
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - uses: Swatinem/rust-cache@v2
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y redis-server libclang-dev faketime lua-check
      - if: runner.os == 'macOS'
        run: brew install redis luacheck
      # The specs that need Valkey or Prometheus run in the job below.
      - run: env -u CI bin/test

  plugins:
    strategy:
      fail-fast: false
      matrix:
        sidekiq: ["~> 7.3.0", "~> 8.1.0"]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      SIDEKIQ_VERSION: ${{ matrix.sidekiq }}
      PLUGINS: "1" # The Gemfile then has the real gems, and a spec fails if one is missing.
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "3.4"
      - uses: Swatinem/rust-cache@v2
      - run: sudo apt-get update && sudo apt-get install -y redis-server libclang-dev
      - run: bin/test spec/{plugins,plugin_features,real_plugins,scalers,opentelemetry}_spec.rb

  checks:
    runs-on: ubuntu-latest
    container: rust:1-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Some specs build the last release from history.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # In a container, the checkout belongs to another user.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
