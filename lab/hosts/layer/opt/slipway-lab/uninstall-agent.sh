#!/usr/bin/env bash
# Makes a new disk like Debian's cloud image, which lacks the guest agent, and lets apt install it.
set -euo pipefail

PACKAGE=qemu-guest-agent
REPOSITORY=/var/lib/slipway-lab/packages

mkdir -p "$REPOSITORY/tree/DEBIAN"
cd "$REPOSITORY"
dpkg --listfiles $PACKAGE | while read -r path; do
  if [[ -f $path ]]; then install -D --mode="$(stat --format=%a "$path")" "$path" "tree$path"; fi
done
for path in /var/lib/dpkg/info/"$PACKAGE".{pre*,post*,conffiles}; do
  cp "$path" "tree/DEBIAN/${path##*.}"
done
dpkg --status $PACKAGE | grep -E '^(Package|Version|Architecture|Maintainer|Description):' | tee Packages >tree/DEBIAN/control
dpkg-deb -Znone --build tree agent.deb
rm -r tree
printf 'Filename: ./agent.deb\nSize: %s\nSHA256: %.64s\n' "$(stat --format=%s agent.deb)" "$(sha256sum agent.deb)" >>Packages

dpkg --force-unsafe-io --purge $PACKAGE
echo "deb [trusted=yes] file:$REPOSITORY ./" >/etc/apt/sources.list.d/lab.list
