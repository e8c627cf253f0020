#!/bin/sh
# Grows the root file system into the free space behind it.
device=$(findmnt --noheadings --nofsroot --output SOURCE /)
[ -b "$device" ] || exit 0
partition=/sys/class/block/$(basename "$(realpath "$device")")
if [ -f "$partition/partition" ]; then
  # It also fails when there is nothing to gain.
  growpart "/dev/$(basename "$(realpath "$partition/..")")" "$(cat "$partition/partition")" || :
fi
case $(findmnt --noheadings --output FSTYPE /) in
  ext*) resize2fs "$device" ;;
  xfs) xfs_growfs / ;;
  btrfs) btrfs filesystem resize max / ;;
esac
