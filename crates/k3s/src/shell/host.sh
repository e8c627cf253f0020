# shellcheck shell=sh
# What Slipway does on a k3s host. The caller sets `role` and `data_dir`, and calls functions.
# Secrets are arguments of functions and of printf only, and neither is a process.
set -eu
: "${role:?}" "${data_dir:?}"
umask 022
export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"

etc=/etc/rancher/k3s
notes=$etc/.slipway
# Holds the files that a change replaced. It exists until the node is healthy with the new ones.
previous=$notes/previous
node_ip_file=$etc/config.yaml.d/00-slipway-node-ip.yaml
dry_run=''
will_restart=''
# Where etcd's other members expect this one, if the caller knows.
member_address=''
written=''

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}
has() { command -v "$1" >/dev/null 2>&1; }
say() { printf '%s=%s\n' "$1" "$2"; }
show() { [ ! -f "$2" ] || say "$1" "$(base64 <"$2" | tr -d '\n')"; }
digest() { [ ! -f "$1" ] || sha256sum "$1" | cut -d' ' -f1; }
version_of() { "$1" --version 2>/dev/null | sed -n 's/^k3s version \([^ ]*\).*/\1/p'; }

if [ -x /sbin/openrc-run ] && [ ! -d /run/systemd/system ]; then init=openrc; else init=systemd; fi
unit_of() {
  if [ $init = openrc ]; then echo "/etc/init.d/$1"; else echo "/etc/systemd/system/$1.service"; fi
}
if [ "$role" = server ]; then service=k3s; else service=k3s-agent; fi
unit=$(unit_of $service)
no_restarts=/run/systemd/system/$service.service.d/slipway-leaving.conf
log=/var/log/$service.log
if [ $init = openrc ]; then env_file=$etc/$service.env; else env_file=$unit.env; fi
bin_dir=/usr/local/bin
if [ ! -e $bin_dir/k3s ] && [ -d /opt/bin ] && { [ -e /opt/bin/k3s ] || [ ! -w $bin_dir ]; }; then
  bin_dir=/opt/bin
fi
staged=$bin_dir/.k3s-next/k3s

# The names of a release's checksum list and binary.
case $(uname -m) in
  x86_64 | amd64) arch=amd64 binary=k3s ;;
  aarch64 | arm64) arch=arm64 binary=k3s-arm64 ;;
  arm*) arch=arm binary=k3s-armhf ;;
  *) arch='' binary='' ;;
esac

check_host() {
  [ -n "$arch" ] || fail "k3s has no release for the architecture $(uname -m)"
  [ $init = openrc ] || [ -d /run/systemd/system ] || fail 'the host runs neither systemd nor OpenRC'
  if [ "$(getenforce 2>/dev/null)" = Enforcing ] && [ ! -f /usr/share/selinux/packages/k3s.pp ]; then
    fail 'SELinux is enforcing, and the k3s-selinux package is missing; install it first'
  fi
}

service_state() {
  if [ $init = systemd ]; then
    systemctl is-active $service || :
  elif rc-service $service status >/dev/null 2>&1; then
    echo active
  else
    echo inactive
  fi
}

is_enabled() {
  if [ $init = systemd ]; then
    systemctl --quiet is-enabled $service 2>/dev/null
  else
    [ -e /etc/runlevels/default/$service ]
  fi
}

has_etcd_data() { [ -d "$data_dir/server/db/etcd/member/wal" ]; }

# Runs a command on each drop-in that k3s reads, in k3s's order.
for_drop_ins() {
  for file in "$etc"/config.yaml.d/*; do
    case $file in *.[Yy][Aa][Mm][Ll] | *.[Yy][Mm][Ll]) "$@" "$file" ;; esac
  done
}

# The folder that k3s uses on this host, which need not be the one that is asked for.
find_data() {
  configured=$({ awk 1 $etc/config.yaml || :; for_drop_ins awk 1; } 2>/dev/null | tr -d "\"'\r" |
    sed -n 's/^data-dir: *\([^ ]*\).*/\1/p' | tail -n 1)
  for folder in "${configured:-$data_dir}" "$data_dir" /var/lib/rancher/k3s; do
    if [ -d "$folder/server/tls" ] || [ -f "$folder/agent/server-ca.crt" ]; then
      data_dir=${folder%/}
      return
    fi
  done
}

probe() (
  find_data
  say data_dir "$data_dir"
  say arch "$arch"
  say binary "$binary"
  say hostname "$(uname -n)"
  ip -o addr 2>/dev/null | sed -n 's/.* inet6\{0,1\} \([^/ ]*\).*/address=\1/p'
  [ ! -e /run/cloud-init/status.json ] || [ -e /run/cloud-init/result.json ] || say booting yes
  ! has curl || say curl yes
  [ ! -f "$(unit_of k3s)" ] || say role server
  [ ! -f "$(unit_of k3s-agent)" ] || say role agent
  say state "$(service_state)"
  ! is_enabled || say enabled yes
  [ ! -d $previous ] || say unfinished yes
  [ ! -f $notes/restarted ] || say restarted yes
  [ ! -e "$previous$unit.absent" ] || say first_install yes
  [ ! -f $notes/restart-due ] || say restart_due yes
  ! has_etcd_data || say data etcd
  [ ! -f "$data_dir/server/db/state.db" ] || say data sqlite
  [ ! -f "$data_dir/server/token" ] || say data token
  [ ! -f "$data_dir/agent/images/k3s-airgap-images-$arch.tar.zst" ] || say images yes
  show ca "$data_dir/server/tls/server-ca.crt"
  show ca "$data_dir/agent/server-ca.crt"
  show certificate "$data_dir/server/tls/client-kube-apiserver.crt"
  show certificate "$data_dir/agent/client-kubelet.crt"
)

probe_version() { say version "$(version_of $bin_dir/k3s)"; }

# Which process is k3s, and the ports that the host listens on, in hexadecimal.
probe_process() {
  if [ $init = systemd ]; then
    systemctl show --property=MainPID $service | sed 's/^MainPID/process/'
  else
    say process "$(cat /run/openrc/options/$service/child_pid 2>/dev/null)"
  fi
  cat /proc/net/tcp /proc/net/tcp6 2>/dev/null |
    awk '$4 == "0A" { sub(/.*:/, "", $2); print "listening=" $2 }'
}

show_drop_in() {
  [ ! -f "$1" ] || say drop_in_name "${1##*/}"
  show drop_in "$1"
}

probe_config() {
  show config $etc/config.yaml
  for_drop_ins show_drop_in
}

probe_files() {
  probe_config
  show registries $etc/registries.yaml
  show unit "$unit"
  if [ -f $notes/written ]; then
    say managed yes
    [ ! -f "$env_file" ] || sed -n 's/^NO_PROXY="\(.*\)"$/no_proxy=\1/p' "$env_file"
    sha256sum -c $notes/written 2>/dev/null | sed -n 's/^\(.*\): FAILED.*/edited=\1/p'
  else
    show environment "$env_file"
  fi
}

probe_all() {
  probe
  probe_version
  probe_files
}

# Takes a URL, which may hold a password, and a file.
download() {
  if has curl; then
    printf 'url = "%s"\n' "$1" |
      curl --config - --globoff --fail --silent --show-error --location --retry 3 \
        --connect-timeout 20 --speed-limit 1 --speed-time 60 --output "$2"
  else
    wget -q -O "$2" "$1"
  fi
}

make_stage() { mkdir -p "${staged%/*}"; }

# Takes the URL of a version's folder, and the version.
fetch_binary() {
  make_stage
  download "$1/sha256sum-$arch.txt" "$staged.sums" || fail "cannot download sha256sum-$arch.txt"
  sum=$(tr -d '\r*' <"$staged.sums" | awk -v name="$binary" '$2 == name { print tolower($1); exit }')
  [ -n "$sum" ] || fail "sha256sum-$arch.txt does not list $binary"
  [ "$(digest $staged)" = "$sum" ] || download "$1/$binary" $staged || fail "cannot download $binary"
  accept_binary "$sum" "$2"
}

# Takes a file, the checksum that it must have, and its name.
verify() {
  found=$(digest "$1")
  [ "$found" != "$2" ] || return 0
  rm -f "$1"
  fail "the SHA-256 checksum of $3 is $found, but the release lists $2"
}

accept_binary() {
  verify $staged "$1" "$binary"
  chmod 755 $staged
  found=$(version_of $staged)
  [ "$found" = "$2" ] || fail "the binary should be $2, but ${found:+says it is }${found:-does not run}"
}

# Takes an effect, `restart` or `live`, and a path that is about to change.
announce() {
  if [ -n "$dry_run" ]; then
    say "$1" "$2"
  elif [ "$1" = restart ]; then
    begin_change
    if [ -e "$previous$2" ] || [ -e "$previous$2.absent" ]; then return 0; fi
    mkdir -p "$previous${2%/*}"
    if [ -f "$2" ]; then cp -p "$2" "$previous$2"; else : >"$previous$2.absent"; fi
  fi
}

begin_change() {
  rm -f $notes/restarted
  mkdir -p $previous
  chmod 700 $notes
}

# Takes a mode, a path and the content. No one else can ever read more than the mode allows.
write() {
  mkdir -p "${2%/*}"
  draft=${2%/*}/.slipway-draft
  rm -f "$draft"
  (umask 077 && printf %s "$3" >"$draft")
  chmod "$1" "$draft"
  mv -f "$draft" "$2"
  ! has restorecon || restorecon "$2" || :
}

# Takes an effect, and then what `write` takes.
put() {
  written="$written $3"
  if [ ! -f "$3" ] || [ "$(cat "$3" && echo .)" != "$4." ]; then announce "$1" "$3"; fi
  [ -n "$dry_run" ] || write "$2" "$3" "$4"
}

drop() {
  [ -f "$2" ] || return 0
  announce "$1" "$2"
  [ -n "$dry_run" ] || rm -f "$2"
}

put_environment() { put restart 600 "$env_file" "$1"; }

# Servers come and go, so a NO_PROXY that lists them waits for the next restart.
put_proxy_environment() {
  if [ -z "$will_restart" ] && grep -qsxF "$(digest "$env_file")  $env_file" $notes/written &&
    [ "$(grep -v ^NO_PROXY= "$env_file")" = "$(printf %s "$1" | grep -v ^NO_PROXY=)" ]; then
    written="$written $env_file"
  else
    put_environment "$1"
  fi
}

# Takes an address, and the text of the file that names it.
has_run_at() {
  if [ -f $notes/written ]; then
    grep -qxF "$(printf %s "$2" | sha256sum | cut -d' ' -f1)  $node_ip_file" $notes/written
  else
    [ -n "$1" ] && [ "$1" = "$member_address" ]
  fi
}

# Takes an address, which counts if the host has it. A member of etcd cannot change its own, and
# any other server that has run without this file stays as it is.
put_node_ip() {
  set -- "$1" "node-ip: \"$1\"
"
  if has_etcd_data && has_run_at "$@"; then
    # A member that has become ready is at that address already.
    put live 600 $node_ip_file "$2"
  elif has_etcd_data ||
    { [ -f "$data_dir/server/token" ] && [ ! -f $node_ip_file ] && ! has_run_at "$@"; }; then
    [ ! -f $node_ip_file ] || written="$written $node_ip_file"
  elif ip -o addr show scope global 2>/dev/null | grep -qF " $1/"; then
    put restart 600 $node_ip_file "$2"
  else
    drop_node_ip
  fi
}

drop_node_ip() { drop restart $node_ip_file; }

# cloud-init takes any change of its data for a new machine, whose SSH keys it makes anew.
keep_host_keys() {
  [ ! -d /etc/cloud/cloud.cfg.d ] || put live 644 /etc/cloud/cloud.cfg.d/99-slipway-host-keys.cfg 'ssh_deletekeys: false
'
}

put_service() {
  if [ $init = systemd ]; then
    drop live $no_restarts
    # It is apart from the unit, a change of which restarts k3s.
    put live 644 "$unit.d/slipway-data.conf" "[Unit]
RequiresMountsFor=$data_dir
"
    put restart 644 "$unit" "[Unit]
Description=k3s $role
Documentation=https://docs.k3s.io
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
ExecStartPre=-/sbin/modprobe -a br_netfilter overlay
ExecStart=$bin_dir/k3s $role
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/sysconfig/%N
EnvironmentFile=-$env_file
Restart=always
RestartSec=5s
TimeoutStartSec=0
# Pods outlive a restart.
KillMode=process
Delegate=yes
TasksMax=infinity
LimitCORE=infinity
LimitNOFILE=1048576
LimitNPROC=infinity

[Install]
WantedBy=multi-user.target
"
  else
    put restart 755 "$unit" "#!/sbin/openrc-run
name=$service
command=$bin_dir/k3s
command_args=$role
supervisor=supervise-daemon
respawn_delay=5
respawn_max=0
pidfile=/var/run/$service.pid
output_log=$log
error_log=$log

depend() {
  after net network-online
  want cgroups
}

set -a
for file in /etc/environment $env_file; do [ ! -f \$file ] || . \$file; done
set +a
"
    put live 644 /etc/logrotate.d/$service "$log {
  copytruncate
  missingok
  notifempty
}
"
  fi
}

# Takes the texts of the scripts that stop everything and that uninstall.
put_tools() {
  put live 755 $bin_dir/k3s-killall.sh "$1"
  put live 755 $bin_dir/$service-uninstall.sh "$2"
}

prepare_folders() {
  mkdir -p "$data_dir/$role"
  chmod 700 "$data_dir/$role"
  if has restorecon && [ ! -f "$data_dir/agent/server-ca.crt" ]; then
    # k3s-selinux labels these only as it is installed, and what k3s makes inherits their labels.
    set -- /var/lib/cni /var/lib/kubelet /run/k3s /run/flannel
    mkdir -p "$@" "$data_dir/agent/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
    restorecon -R "$data_dir" "$@" || :
  fi
}

install_binary() {
  begin_change
  [ ! -x $staged ] || mv -f $staged $bin_dir/k3s
  rm -rf "${staged%/*}"
  ! has restorecon || restorecon $bin_dir/k3s || :
  for tool in kubectl crictl ctr; do has $tool || ln -sf k3s $bin_dir/$tool; done
}

# Notes what the files hold, so that an edit shows, and makes the service start at boot.
record() {
  mkdir -p $notes
  chmod 700 $notes
  [ ! -d $previous ] || announce restart $notes/written
  # shellcheck disable=SC2086 # None of these paths has a space or a wildcard.
  write 600 $notes/written "$(sha256sum $written)
"
  if [ $init = systemd ]; then
    systemctl daemon-reload
    systemctl --quiet enable $service
  else
    rc-update --quiet add $service default
  fi
}

stop_service() {
  if [ $init = systemd ]; then systemctl stop $service; else rc-service --ifstarted $service stop; fi
}

# Lasts until the next boot, or the next apply that keeps the node. OpenRC has no such switch.
forbid_restarts() {
  [ $init = systemd ] || return 0
  write 644 $no_restarts '[Service]
Restart=no
'
  systemctl daemon-reload
}

# Keeps a node that must not run from starting at the next boot.
retire_service() {
  stop_service
  if [ $init = systemd ]; then systemctl --quiet disable $service; else rc-update --quiet del $service default; fi
}

# Notes where `log_since_start` begins.
mark_log() {
  mkdir -p $notes
  if [ $init = systemd ]; then
    journalctl --sync 2>/dev/null || :
    journalctl --quiet --lines=1 --show-cursor | sed -n 's/^-- cursor: //p' >$notes/log-start
  else
    touch $log
    wc -c <$log >$notes/log-start
  fi
}

# Does not wait for k3s, which may never become ready.
restart_service() {
  # A lost connection must not leave the service stopped.
  trap '' HUP PIPE TERM
  stop_service >/dev/null 2>&1 || :
  mark_log
  if [ $init = systemd ]; then
    systemctl reset-failed $service 2>/dev/null || :
    systemctl start --no-block $service
  else
    rc-service $service start >&2
  fi
  # Tells a run that missed this reply that k3s has its new files.
  touch $notes/restarted
  rm -f $notes/restart-due
}

require_restart() {
  mkdir -p $notes
  touch $notes/restart-due
}

log_since_start() {
  start=$(cat $notes/log-start 2>/dev/null) || :
  if [ $init = systemd ]; then
    journalctl --quiet --output=cat --unit=$service ${start:+"--after-cursor=$start"}
  else
    tail -c "+$((${start:-0} + 1))" $log
  fi | grep -v '^[IW][0-9]\{4\} ' | tail -n 2000 | cut -c 1-1500
}

finish_change() { rm -rf $previous; }

undo_change() {
  rm -f $notes/restarted
  [ -d $previous ] || return 0
  (cd $previous && find . -type f) | while read -r saved; do
    path=${saved#.}
    case $path in
      *.absent) rm -f "${path%.absent}" ;;
      *) cp -p "$previous$path" "$path" ;;
    esac
  done
  # Going back is a change too, and may not repair the node.
  rm -rf "${previous:?}"/*
  [ $init = openrc ] || systemctl daemon-reload
  restart_service
}

# Takes this server's URL. Releases that lack the flag ask etcd itself.
save_snapshot() {
  save() { $bin_dir/k3s etcd-snapshot save --data-dir "$data_dir" --name pre-upgrade "$@"; }
  said=$(save --etcd-server "$1" 2>&1) && return 0
  case $said in *'flag provided but not defined'*) save >&2 ;; *) fail "$said" ;; esac
}

uninstall() {
  find_data
  K3S_DATA_DIR=$data_dir $bin_dir/$service-uninstall.sh
  rm -f $no_restarts
}

# For cloud-init. Takes the CA and URLs, and prints the first at which the cluster answers.
find_server() {
  has curl || fail 'finding the cluster needs curl'
  write 600 $notes/ca.crt "$1"
  shift
  for url; do
    if curl --fail --silent --globoff --noproxy '*' --max-time 5 --cacert $notes/ca.crt \
      --output /dev/null "$url/cacerts"; then
      echo "$url"
      return
    fi
  done
}
