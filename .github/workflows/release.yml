# A tag becomes a release here, with every file. The registries read a repository for each provider,
# so it also becomes one in each NAMESPACE/terraform-provider-NAME. CONTRIBUTING.md has the set-up.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    uses: ./.github/workflows/build.yml

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: built
      - run: |
          chmod +x built/linux_amd64/slipway
          test "$(built/linux_amd64/slipway --version)" = "slipway ${GITHUB_REF_NAME#v}"
      - env:
          PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          SLIPWAY_SIGNING_KEY: ${{ vars.GPG_FINGERPRINT }}
        run: |
          : "${SLIPWAY_SIGNING_KEY:?}"
          printenv PRIVATE_KEY | gpg --batch --import
          builds=()
          for binary in built/*/*; do builds+=("$(basename "${binary%/*}")=$binary"); done
          scripts/dist dist "${builds[@]}"
      # Each step skips what exists, so a run that failed halfway can be repeated. A published
      # file must never change: lock files hold its checksum.
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release view "$GITHUB_REF_NAME" >/dev/null ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." dist/*
          rm -r dist
          gh release download "$GITHUB_REF_NAME" --dir dist
      - env:
          GH_TOKEN: ${{ secrets.RELEASE_TOKEN }}
        run: |
          gh auth setup-git
          git config --global user.name "$GITHUB_ACTOR"
          git config --global user.email "$GITHUB_ACTOR@users.noreply.github.com"
          for pages in docs/reference/*; do
            provider=terraform-provider-${pages##*/}
            repository=$(<NAMESPACE)/$provider
            if gh release view "$GITHUB_REF_NAME" --repo "$repository" >/dev/null; then continue; fi
            gh repo clone "$repository" "$provider"
            rm -rf "$provider/docs"
            cp -r "$pages" "$provider/docs"
            git -C "$provider" add docs
            git -C "$provider" commit --allow-empty --message "Release $GITHUB_REF_NAME"
            git -C "$provider" push
            gh release create "$GITHUB_REF_NAME" --repo "$repository" \
              --notes "Built from $GITHUB_REPOSITORY@$GITHUB_SHA." "dist/$provider"_*
          done
