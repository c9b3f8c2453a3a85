name: Gems

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  precompiled:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        platform: [x86_64-linux, aarch64-linux, x86_64-linux-musl, aarch64-linux-musl, x86_64-darwin, arm64-darwin]
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "3.4"
          bundler-cache: true
      - uses: oxidize-rb/actions/cross-gem@v1
        id: build
        with:
          platform: ${{ matrix.platform }}
          ruby-versions: "3.2,3.3,3.4,4.0"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: ${{ steps.build.outputs.gem-path }}
          if-no-files-found: error

  load:
    needs: precompiled
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: x86_64-linux, os: ubuntu-24.04, image: "ruby:3.2-slim" }
          - { platform: aarch64-linux, os: ubuntu-24.04-arm, image: "ruby:4.0-slim" }
          - { platform: x86_64-linux-musl, os: ubuntu-24.04, image: "ruby:4.0-alpine" }
          - { platform: aarch64-linux-musl, os: ubuntu-24.04-arm, image: "ruby:3.2-alpine" }
          - { platform: x86_64-darwin, os: macos-15-intel, image: "" }
          - { platform: arm64-darwin, os: macos-latest, image: "" }
    runs-on: ${{ matrix.os }}
    env:
      # Sidekiq 8 needs a newer json than Ruby 3.2 has, and these images have no compiler for it.
      CHECK: gem install sidekiq -v '~> 7.3' && gem install --conservative ./*.gem && sidekiq-oxide --version
      IMAGE: ${{ matrix.image }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.platform }}
      - if: runner.os == 'Linux'
        run: docker run --rm -v "$PWD:/gems" -w /gems "$IMAGE" sh -c "$CHECK"
      - if: runner.os == 'macOS'
        uses: ruby/setup-ruby@v1
        with:
          ruby-version: "4.0"
      - if: runner.os == 'macOS'
        run: sh -c "$CHECK"

  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: gem build sidekiq-oxide.gemspec
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: "*.gem"
