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

# The kernel writes a space as \040, which printf takes as \0040.
awk '{ print $2 }' /proc/self/mounts | sed 's/\\/\\0/g' | sort -r | {
  kubelet=$(readlink -f /var/lib/kubelet)
  while read -r escaped; do
    mount=$(printf '%b' "$escaped")
    case $mount in /run/k3s/* | /run/netns/cni-* | "$kubelet"/pods/* | "$kubelet"/plugins/*) umount -f "$mount" ;; esac
  done
}
rm -f /run/netns/cni-*

for link in $(ip -o link show master cni0 2>/dev/null | awk -F '[:@] ?' '{ print $2 }') \
  cni0 flannel.1 flannel-v6.1 flannel-wg flannel-wg-v6 kube-ipvs0 \
  cilium_host cilium_net cilium_vxlan cilium_geneve cilium_wg0 vxlan.calico vxlan-v6.calico; do
  ip link delete "$link" 2>/dev/null
done
rm -rf /var/lib/cni

# Rules that outlive their CNI can cut the host off.
marks='KUBE-|CNI-|flannel|cilium|cali[-:]'
for tool in iptables ip6tables; do
  if rules=$($tool-save 2>/dev/null) && printf '%s\n' "$rules" | grep -qiE "$marks"; then
    printf '%s\n' "$rules" | grep -viE "$marks" | $tool-restore
  fi
done
exit 0
