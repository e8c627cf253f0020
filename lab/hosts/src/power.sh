#!/usr/bin/env bash
# Runs one host, from its folder, until it powers itself off or standard input closes.
# The lab holds the other end of that pipe, so this cleans up after a crash of the lab too.
set -euo pipefail
: "${SITE:?}" "${TOOLS:?}" "${NAME:?}" "${BRIDGE:?}" "${ADDRESS:?}" "${GATEWAY:?}" "${MAC:?}" "${HAS_AGENT:?}"

REBOOTED=133

# The first process of new namespaces. Its mounts and its network end with it.
boot() {
  mount -t tmpfs tmpfs /run

  ip link add eth0 address "$MAC" type veth peer name "$NAME" netns /proc/self/fd/3
  nsenter --net=/proc/self/fd/3 ip link set "$NAME" master "$BRIDGE" up
  exec 3<&-
  echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_notify
  ip address add "$ADDRESS" dev eth0
  ip link set eth0 up
  ip route add default via "$GATEWAY" dev eth0 onlink

  # A power cut here kills only processes, so the page cache is disk enough: `volatile` skips syncs.
  rm -rf work
  mkdir -p disk work root
  ln -sfn "$TOOLS" tools
  mount -t overlay overlay root -o lowerdir=../layer:tools/hosts/rootfs,upperdir=disk,workdir=work,volatile
  if [[ $HAS_AGENT == false && ! -d root/var/lib/slipway-lab/packages ]]; then
    chroot root bash /opt/slipway-lab/uninstall-agent.sh
  fi

  local status=$REBOOTED
  while ((status == REBOOTED)); do
    status=0
    systemd-nspawn --quiet --boot --directory=root --machine=debian --register=no --keep-unit \
      --settings=no --resolv-conf=off --timezone=off --link-journal=no --console=read-only \
      --network-namespace-path=/proc/self/ns/net --capability=CAP_NET_ADMIN --drop-capability=CAP_MKNOD \
      --bind-ro="${TOOLS//:/\\:}:/opt/slipway-lab/tools" \
      --bind-ro="${PWD//:/\\:}/seed:/var/lib/cloud/seed/nocloud" || status=$?
  done
  return "$status"
}

# A new group under our own, in each hierarchy that systemd uses.
find_cgroups() {
  local own
  while IFS=: read -r _ controller own; do
    case $controller in
      name=systemd) echo "/sys/fs/cgroup/systemd${own%/}" ;;
      "") findmnt --noheadings --first-only --types cgroup2 --output TARGET | sed "s|\$|${own%/}|" ;;
    esac
  done </proc/self/cgroup | sed "s|\$|/${SITE##*/}-$NAME|"
}

clean_up() {
  set +e
  # shellcheck disable=SC2046
  kill -KILL $(jobs -p) 2>/dev/null
  wait 2>/dev/null
  for cgroup in "${cgroups[@]}"; do
    for _ in {1..1500}; do
      [[ -d $cgroup ]] || break
      find "$cgroup" -depth -type d -delete 2>/dev/null || sleep 0.02
    done
  done
  ip link delete "$NAME" 2>/dev/null
}

if [[ ${1:-} == boot ]]; then
  boot
  exit
fi

umask 022
exec 4<"$SITE"
flock --shared 4
mapfile -t cgroups < <(find_cgroups)
trap clean_up EXIT
mkdir "${cgroups[@]}"
ln -sfn "${cgroups[0]}" cgroup
(
  for cgroup in "${cgroups[@]}"; do echo 0 >"$cgroup/cgroup.procs"; done
  exec unshare --pid --fork --kill-child --mount-proc --net bash "$0" boot 3</proc/self/ns/net 4<&-
) </dev/null &
cat <&0 >/dev/null 4<&- &
wait -n
