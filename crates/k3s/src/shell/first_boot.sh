# shellcheck shell=sh
# What only the script of k3s_cloud_init does. It follows host.sh.
: "${init:?}" "${service:?}" "${bin_dir:?}" "${data_dir:?}"

# Takes the word that marks this script, and the script that deletes cloud-init's copies of it.
forget_script() {
  ! grep -qsF "$1" "$0" || rm -f "$0" || :
  [ -d /var/lib/cloud/instances ] || return 0
  write 755 /var/lib/cloud/scripts/per-boot/k3s-forget-user-data.sh "$2"
  sh /var/lib/cloud/scripts/per-boot/k3s-forget-user-data.sh
}

# It is apart from the unit, so that a host keeps it when k3s_server or k3s_agent takes it over.
if [ "$init" = systemd ]; then
  metadata_hook=/etc/systemd/system/$service.service.d/block-metadata.conf
else
  metadata_hook=/etc/conf.d/$service
fi

# Takes the script that adds the rules. k3s does not start unless it succeeds.
block_metadata() {
  blocker=$bin_dir/k3s-block-metadata.sh
  write 755 "$blocker" "$1"
  if [ "$init" = systemd ]; then
    write 644 "$metadata_hook" "[Service]
ExecStartPre=$blocker
"
  else
    write 644 "$metadata_hook" "start_pre() { $blocker; }
"
  fi
}

allow_metadata() { ! grep -qs k3s-block-metadata "$metadata_hook" || rm -f "$metadata_hook"; }

# A server that has no data by then is stopped, lest it bootstrap a cluster at some later time.
await_etcd_data() {
  for _ in $(seq 600); do
    ! has_etcd_data || return 0
    sleep 1
  done
  retire_service
  fail 'k3s did not start etcd in 10 minutes, and was stopped; its log says why'
}
