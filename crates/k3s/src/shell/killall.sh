#!/bin/sh
# Stops k3s and its containers, and takes down their mounts and networks. Deletes no data.
[ "$(id -u)" -eq 0 ] || exec sudo --preserve-env=K3S_DATA_DIR "$0" "$@"
data_dir=${K3S_DATA_DIR:-/var/lib/rancher/k3s}
PATH=$PATH:/usr/sbin:/sbin:$data_dir/data/current/bin:$data_dir/data/current/bin/aux

for service in k3s k3s-agent; do
  [ ! -f /etc/systemd/system/$service.service ] || systemctl stop $service
  [ ! -x /etc/init.d/$service ] || /etc/init.d/$service stop
done

# Each container's shim, and all that descends from it.
doomed=$(ps -e -o pid= -o ppid= -o args= | awk -v folder="$data_dir/data/" '
  { parent[$1] = $2 }
  index($3, folder) == 1 && $3 ~ /containerd-shim/ { shim[$1] = 1 }
  END { for (pid in parent) for (up = pid; up in parent && up > 1; up = parent[up]) if (up in shim) { print pid; break } }')
# shellcheck disable=SC2086
[ -z "$doomed" ] || kill -9 $doomed 2>/dev/null

awk '$2 ~ "^(/run/k3s/|/run/netns/cni-|/var/lib/kubelet/(pods|plugins)/)" { print $2 }' /proc/self/mounts |
  sort -r | while read -r mount; do umount -f "$mount"; done
rm -f /run/netns/cni-*

for link in $(ip -o link show master cni0 2>/dev/null | awk -F '[:@] ?' '{ print $2 }') \
  cni0 flannel.1 flannel-v6.1 flannel-wg flannel-wg-v6 kube-ipvs0; do
  ip link delete "$link" 2>/dev/null
done
rm -rf /var/lib/cni

for tool in iptables ip6tables; do
  if rules=$($tool-save 2>/dev/null) && printf '%s\n' "$rules" | grep -qiE 'KUBE-|CNI-|flannel'; then
    printf '%s\n' "$rules" | grep -viE 'KUBE-|CNI-|flannel' | $tool-restore
  fi
done
exit 0
