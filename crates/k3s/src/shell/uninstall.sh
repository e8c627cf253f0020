#!/bin/sh
# Removes k3s and its data from this host. It does not tell the cluster.
[ "$(id -u)" -eq 0 ] || exec sudo --preserve-env=K3S_DATA_DIR "$0" "$@"
data_dir=${K3S_DATA_DIR:-/var/lib/rancher/k3s}
bin_dir=$(dirname "$0")
service=$(basename "$0" -uninstall.sh)

# Leaves alone whatever is mounted below the folder: it may be a volume that others use.
remove() {
  if ! grep -qF " $1/" /proc/self/mounts && ! grep -qF " $1 " /proc/self/mounts; then
    rm -rf "$1"
    return
  fi
  for entry in "$1"/* "$1"/.[!.]*; do
    grep -qF " $entry " /proc/self/mounts || (remove "$entry")
  done
}

K3S_DATA_DIR=$data_dir "$bin_dir/k3s-killall.sh"
if [ -d /run/systemd/system ]; then systemctl --quiet disable "$service"; else rc-update --quiet del "$service" default; fi

# The data goes first, so that an interrupted run leaves a host that still looks installed.
for folder in "$data_dir" /var/lib/kubelet /run/k3s /run/flannel /etc/rancher/k3s; do
  [ ! -e "$folder" ] || remove "$(readlink -f "$folder")"
done
for tool in kubectl crictl ctr; do
  case $(readlink "$bin_dir/$tool") in k3s | */k3s) rm -f "$bin_dir/$tool" ;; esac
done
rm -rf "$bin_dir/.k3s-next"
rm -f "$bin_dir/k3s" "$bin_dir/k3s-killall.sh" "/etc/init.d/$service" "/etc/logrotate.d/$service" \
  "/etc/systemd/system/$service.service" "/etc/systemd/system/$service.service.env" "$0"
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl reset-failed "$service" 2>/dev/null
fi
[ ! -e "$data_dir/server/token" ]
