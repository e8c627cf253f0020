#!/bin/sh
# Mounts the volume that has this ID at /var/lib/rancher, and formats it first if it is blank.
set -eu
folder=/var/lib/rancher

if ! mountpoint -q $folder; then
  # The bus decides how its link starts, and virtio keeps only 20 characters of the ID.
  serial=$(printf %.20s "$1")
  for _ in $(seq 60); do
    set -- /dev/disk/by-id/*"$serial"*
    [ ! -e "$1" ] || break
    sleep 1
  done
  [ -e "$1" ] || { echo "no disk has the serial $serial" >&2 && exit 1; }
  blkid -p "$1" || [ $? != 2 ] || mkfs.ext4 -L k3s "$1"
  mkdir -p $folder
  # Without the volume the host still boots, and k3s does not start.
  echo "$1 $folder ext4 defaults,nofail 0 2" >>/etc/fstab
  mount $folder
fi

# The node's password must last as long as its data.
mkdir -p /etc/rancher $folder/node
ln -sfn $folder/node /etc/rancher/node
