# shellcheck shell=sh
# What a pool does on a host that it owns. It follows host.sh.
: "${data_dir:?}" "${init:?}" "${etc:?}" "${env_file:?}"

host_key=/etc/ssh/ssh_host_ed25519_key
next_host_key=/etc/ssh/slipway-next/key

# Makes a host key that has never been anywhere else. sshd does not use it yet.
stage_host_key() {
  has ssh-keygen || fail 'ssh-keygen is missing from the template'
  if [ ! -s $next_host_key.pub ]; then
    rm -rf "${next_host_key%/*}"
    mkdir -m 700 "${next_host_key%/*}"
    ssh-keygen -q -t ed25519 -N '' -C '' -f $next_host_key
    sync
  fi
  say key "$(cut -d' ' -f1,2 $next_host_key.pub)"
}

# With cloud-init off, nothing else would grow the root file system after its disk.
grow_root_at_boot() {
  write 755 /etc/rancher/grow-root.sh "$1"
  if [ "$init" = systemd ]; then
    write 644 /etc/systemd/system/slipway-grow-root.service '[Unit]
Description=Grow the root file system to the size of its disk
After=local-fs.target
Before=k3s.service k3s-agent.service

[Service]
Type=oneshot
ExecStart=/bin/sh /etc/rancher/grow-root.sh

[Install]
WantedBy=multi-user.target
'
    systemctl --quiet enable slipway-grow-root
  else
    write 755 /etc/local.d/slipway-grow-root.start "$1"
    rc-update --quiet add local default
  fi
}

# cloud-init would put the one-time key back, or make new keys when it finds no data.
use_staged_host_key() {
  touch /etc/cloud/cloud-init.disabled
  rm -rf /var/lib/cloud/instances/* /run/cloud-init/*sensitive* /run/cloud-init/combined*
  if [ -s $next_host_key ]; then
    write 644 $host_key.pub "$(cat $next_host_key.pub)
"
    write 600 $host_key "$(cat $next_host_key)
"
    rm -rf "${next_host_key%/*}"
  fi
  sync
  if [ "$init" = systemd ]; then
    for name in ssh sshd; do
      ! systemctl --quiet is-active $name || { systemctl reload $name && break; }
    done
  else
    rc-service sshd reload >&2
  fi
}

# Takes a user and a public key. That user may become root.
add_login() {
  has sudo || fail 'sudo is missing; install it first'
  # An account whose password is locked cannot log in with a key either, unless sshd uses PAM.
  if ! id "$1" >/dev/null 2>&1; then
    if has useradd; then
      useradd --create-home --shell /bin/sh --password '*' "$1"
    else
      adduser -D -s /bin/sh "$1" && echo "$1:*" | chpasswd -e
    fi
  fi
  keys=$(getent passwd "$1" | cut -d: -f6)/.ssh/authorized_keys
  grep -qsxF "$2" "$keys" || write 600 "$keys" "$(cat "$keys" 2>/dev/null)
$2
"
  chown -R "$1" "${keys%/*}"
  chmod 700 "${keys%/*}"
  write 440 "/etc/sudoers.d/90-$1" "$1 ALL=(ALL) NOPASSWD:ALL
"
  keep_host_keys
}

prepare_selinux() {
  [ "$(getenforce 2>/dev/null)" = Enforcing ] || return 0
  policy=/usr/share/selinux/packages/k3s.pp
  said='the host has neither dnf nor zypper'
  if [ -f $policy ]; then
    :
  elif has dnf; then
    said=$(dnf --quiet --assumeyes install k3s-selinux 2>&1 | tail -n 1)
  elif has zypper; then
    said=$(zypper --quiet --non-interactive install k3s-selinux 2>&1 | tail -n 1)
  fi
  [ -f $policy ] || fail "SELinux is enforcing, and k3s-selinux cannot be installed: $said." \
    "Put that package, or the repository that has it, in the template"
  # A node that already runs keeps the labels that its containers have.
  [ -d "$data_dir/agent" ] || write 600 "$etc/config.yaml.d/00-slipway-selinux.yaml" 'selinux: true
'
}

# Takes the networks to trust, and the ports to open, each as one list of words.
prepare_firewalld() {
  has firewall-cmd && firewall-cmd --state >/dev/null 2>&1 || return 0
  card=$(ip -o -4 route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
  zone=$(firewall-cmd --get-zone-of-interface="$card" 2>/dev/null) || zone=$(firewall-cmd --get-default-zone)
  # Both at once, since a reload would drop the rules of pods that run.
  allow() {
    { firewall-cmd --quiet "$@" && firewall-cmd --quiet --permanent "$@"; } ||
      fail "firewalld is running, and refuses $*"
  }
  for network in $1; do allow --zone=trusted --add-source="$network"; done
  for port in $2; do allow --zone="$zone" --add-port="$port"; done
}

# What an import needs beyond `probe_all`.
probe_machine() {
  show environment "$env_file"
  say gateway "$(ip -o -4 route show default 2>/dev/null | sed -n '1s/.* via \([^ ]*\).*/\1/p')"
  ip -o -4 addr 2>/dev/null | sed -n 's/.* inet \([^ ]*\).*/network=\1/p'
  # A container sees the firmware of the machine around it.
  systemd-detect-virt --quiet --container 2>/dev/null ||
    say uuid "$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
  [ ! -f "$data_dir/server/manifests/slipway-kube-vip.yaml" ] || say kube_vip yes
}
