#!/bin/sh
# A host has no block devices. An empty file stands for each volume that the seed lists, under its
# name on a SCSI bus, and a folder for its file system.
set -eu
list=/var/lib/cloud/seed/nocloud/volumes
[ -s $list ] || exit 0

mkdir -p /dev/disk/by-id
xargs -I ID touch /dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_ID <$list

install /dev/stdin /usr/sbin/mkfs.ext4 <<'END'
#!/bin/sh
for device; do :; done
rm -rf "/var/lib/lab-volumes/${device##*/}"
[ -e "$device" ] && mkdir -p "/var/lib/lab-volumes/${device##*/}"
END
install /dev/stdin /usr/sbin/mount.ext4 <<'END'
#!/bin/sh
exec mount --bind "/var/lib/lab-volumes/${1##*/}" "$2"
END

# In a container, systemd passes over the devices in fstab.
[ ! -s /etc/fstab ] || mount --all || :
