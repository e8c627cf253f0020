#!/bin/sh
# Installs this release of Slipway for the current user, after checking its SHA-256.
#
#   sh install.sh LOCATION     the URL or the directory that holds the release's files
#
# The command goes to PREFIX/bin and the manual to PREFIX/share/slipway, where PREFIX is
# SLIPWAY_PREFIX or ~/.local. scripts/dist fills in the version and the checksums.
set -eu

version='@VERSION@'
checksums='@CHECKSUMS@'

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

platform() {
  case $(uname -sm) in
    'Linux x86_64') echo linux_amd64 ;;
    'Linux aarch64' | 'Linux arm64') echo linux_arm64 ;;
    'Darwin x86_64') echo darwin_amd64 ;;
    'Darwin arm64') echo darwin_arm64 ;;
    *) die "there is no installer for $(uname -sm); docs/guides/install.md has other ways" ;;
  esac
}

sha256() {
  if [ "$(uname -s)" = Darwin ]; then shasum -a 256; else sha256sum; fi | cut -d ' ' -f 1
}

# In a function, so that a download of this script that was cut short does nothing.
main() {
  [ $# = 1 ] || die "give the URL or the directory that holds the release's files: sh install.sh LOCATION"
  prefix=${SLIPWAY_PREFIX:-$HOME/.local}
  platform=$(platform)
  archive=slipway_${version}_$platform.tar.gz
  expected=$(printf '%s\n' "$checksums" | awk -v name="$archive" '$2 == name { print $1 }')
  [ -n "$expected" ] || die "this release has no build for $platform"

  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  from=${1%/}/$archive
  case $from in
    http://* | https://*) curl --fail --silent --show-error --location --globoff --output "$work/archive" "$from" ;;
    *) cp -- "$from" "$work/archive" ;;
  esac || die "cannot get $archive; check the location that you gave"
  actual=$(sha256 <"$work/archive")
  [ "$actual" = "$expected" ] ||
    die "$archive has the SHA-256 $actual, but this release's is $expected. Nothing was installed"
  echo "Verified the SHA-256 of $archive"

  tar -xzf "$work/archive" -C "$work"
  mkdir -p "$prefix/bin" "$prefix/share/slipway"
  # A rename leaves a running `slipway` untouched.
  cp "$work/slipway_$version/slipway" "$prefix/bin/.slipway.new"
  "$prefix/bin/.slipway.new" --version >/dev/null || {
    rm "$prefix/bin/.slipway.new"
    die "this build of slipway does not run here; build it from source, as docs/guides/install.md says"
  }
  mv -f "$prefix/bin/.slipway.new" "$prefix/bin/slipway"
  rm "$work/slipway_$version/slipway"
  # Only the pages are replaced whole: someone may have applied an example where it lies.
  rm -rf "$prefix/share/slipway/docs"
  cp -R "$work/slipway_$version/." "$prefix/share/slipway"

  "$prefix/bin/slipway" install
  printf '\nThe command is %s, and the manual starts at %s.\n' "$prefix/bin/slipway" "$prefix/share/slipway/README.md"
  case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'Add %s to your PATH.\n' "$prefix/bin" ;;
  esac
}

main "$@"
