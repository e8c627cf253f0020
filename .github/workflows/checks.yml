name: checks

on: [push, pull_request]

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test-extended]
    steps:
      - uses: actions/checkout@v5
      # The hosts and OpenStack of the lab need root on Debian, and namespaces of their own.
      - run: |
          docker run --rm --privileged --volume "$PWD:/slipway" --workdir /slipway rust:bookworm bash -ec '
            git config --global --add safe.directory /slipway
            rustup component add clippy rustfmt
            ${{ matrix.command }}'

  build:
    uses: ./.github/workflows/build.yml
