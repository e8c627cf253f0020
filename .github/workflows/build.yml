# Builds for each platform, and runs a plan and an apply against each build.
name: build

on: workflow_call

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux_amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux_arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin_amd64, runner: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: darwin_arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: windows_amd64, runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { platform: windows_arm64, runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo CC=musl-gcc >>"$GITHUB_ENV"
      - run: |
          rustup target add "$TARGET"
          cargo install --locked --path . --target "$TARGET" --root built
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_version: 1.15.5
          terraform_wrapper: false
      - run: scripts/smoke built/bin/slipway* terraform
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: built/bin/*
