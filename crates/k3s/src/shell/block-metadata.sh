#!/bin/sh
# Keeps pods from the metadata service, which hands out this host's user data and its keys.
# These are routing rules: cloud images may have no iptables, and no CNI or firewall flushes them.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# systemd-networkd deletes every rule that it did not make, but for the kernel's.
add_rule() {
  error=$(LC_ALL=C ip "$@" protocol kernel 2>&1) && return 0
  case $error in *'File exists'*) return 0 ;; esac
  echo "k3s cannot start, because pods cannot be kept from the metadata service: $error" >&2
  exit 1
}

# The host itself keeps its access. Some clouds answer DNS at the same address.
block() {
  add_rule "$1" rule add priority 1 to "$2" iif lo lookup main
  add_rule "$1" rule add priority 1 to "$2" dport 53 lookup main
  add_rule "$1" rule add priority 2 to "$2" prohibit
}

block -4 169.254.169.254
if [ -e /proc/net/if_inet6 ]; then
  block -6 fe80::a9fe:a9fe # OpenStack
  block -6 fd00:ec2::254   # EC2
fi
