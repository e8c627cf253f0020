# The registries read a repository for each provider, so a tag here becomes a release in each of
# NAMESPACE/terraform-provider-NAME. CONTRIBUTING.md lists what must be set up first.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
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
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo CC=musl-gcc >>"$GITHUB_ENV"
      - run: |
          rustup target add "$TARGET"
          cargo install --locked --path . --target "$TARGET" --root built
          test "$(built/bin/slipway --version)" = "slipway ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: built/bin/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: built
      - env:
          PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          SLIPWAY_SIGNING_KEY: ${{ vars.GPG_FINGERPRINT }}
        run: |
          : "${SLIPWAY_SIGNING_KEY:?}"
          printenv PRIVATE_KEY | gpg --batch --import
          builds=()
          for binary in built/*/*; do builds+=("$(basename "${binary%/*}")=$binary"); done
          scripts/dist dist "${builds[@]}"
      - env:
          GH_TOKEN: ${{ secrets.RELEASE_TOKEN }}
        run: |
          gh auth setup-git
          git config --global user.name "$GITHUB_ACTOR"
          git config --global user.email "$GITHUB_ACTOR@users.noreply.github.com"
          for pages in docs/reference/*; do
            provider=terraform-provider-${pages##*/}
            repository=$(<NAMESPACE)/$provider
            gh repo clone "$repository" "$provider"
            rm -rf "$provider/docs"
            cp -r "$pages" "$provider/docs"
            git -C "$provider" add docs
            git -C "$provider" commit --allow-empty --message "Release $GITHUB_REF_NAME"
            git -C "$provider" push
            gh release create "$GITHUB_REF_NAME" --repo "$repository" \
              --notes "Built from $GITHUB_REPOSITORY@$GITHUB_SHA." "dist/$provider"_*
          done
