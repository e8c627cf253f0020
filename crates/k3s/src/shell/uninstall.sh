#!/bin/sh
# Removes k3s and its data from this host. It does not tell the cluster.
[ "$(id -u)" -eq 0 ] || exec sudo --preserve-env=K3S_DATA_DIR "$0" "$@"
data_dir=${K3S_DATA_DIR:-/var/lib/rancher/k3s}
bin_dir=$(dirname "$0")
service=$(basename "$0" -uninstall.sh)

newline='
'

# Leaves alone whatever is mounted below the folder: it may be a volume that others use.
remove() {
  case $mounts in
    *"$newline$1/"* | *"$newline$1$newline"*)
      for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do remove_unless_mounted "$entry"; done
      ;;
    *) rm -rf "$1" ;;
  esac
}

remove_unless_mounted() {
  case $mounts in *"$newline$1$newline"*) ;; *) remove "$1" ;; esac
}

# Takes a folder, and the names of what k3s keeps in it. A link may lead to a disk that holds more.
remove_folder() {
  [ -e "$1" ] || return 0
  folder=$(readlink -f "$1")
  if [ -L "${1%/}" ]; then
    shift
    for name; do remove_unless_mounted "$folder/$name"; done
  else
    remove "$folder"
  fi
}

K3S_DATA_DIR=$data_dir "$bin_dir/k3s-killall.sh"
if [ -d /run/systemd/system ]; then systemctl --quiet disable "$service"; else rc-update --quiet del "$service" default; fi

# The kernel writes a space as \040, which printf takes as \0040.
mounts=$newline$(printf '%b' "$(awk '{ print $2 }' /proc/self/mounts | sed 's/\\/\\0/g')")$newline

# The data goes first, so that an interrupted run leaves a host that still looks installed.
remove_folder "$data_dir" agent data server storage
remove_folder /var/lib/kubelet checkpoints device-plugins plugins plugins_registry pod-resources pods \
  actuated_pods_state allocated_pods_state cpu_manager_state dra_manager_state memory_manager_state
remove_folder /run/k3s containerd
remove_folder /run/flannel subnet.env
remove_folder /etc/rancher/k3s .slipway config.yaml config.yaml.d datastore k3s.yaml registries.yaml "$service.env"
for tool in kubectl crictl ctr; do
  case $(readlink "$bin_dir/$tool") in k3s | */k3s) rm -f "$bin_dir/$tool" ;; esac
done
rm -rf "$bin_dir/.k3s-next"
rm -f /etc/cloud/cloud.cfg.d/99-slipway-host-keys.cfg "/etc/systemd/system/$service.service.d/slipway-data.conf"
rmdir "/etc/systemd/system/$service.service.d" 2>/dev/null
rm -f "$bin_dir/k3s" "$bin_dir/k3s-killall.sh" "/etc/init.d/$service" "/etc/logrotate.d/$service" \
  "/etc/systemd/system/$service.service" "/etc/systemd/system/$service.service.env" "$0"
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl reset-failed "$service" 2>/dev/null
fi
[ ! -e "$data_dir/server/token" ]
