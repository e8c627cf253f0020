# shellcheck shell=sh
# Copies the SQLite datastore. It follows host.sh, and uses its variables.
: "${notes:?}" "${data_dir:?}"
archive=$notes/sqlite.tar.gz

# k3s stands still meanwhile, so that the database and its write-ahead log belong together.
pack_sqlite() {
  find_data
  cd "$data_dir/server/db" || fail 'it has no database'
  [ "$(head -c 15 state.db)" = 'SQLite format 3' ] || fail 'state.db is not a SQLite database'
  mkdir -p "$notes"
  state=$(service_state)
  # A lost connection must not leave the service stopped.
  trap '' HUP PIPE TERM
  stop_service >&2
  (umask 077 && tar -czf "$archive" state.db* && tar -tzf "$archive" >/dev/null) || rm -f "$archive"
  [ "$state" = inactive ] || restart_service
  [ -f "$archive" ] || fail 'cannot pack state.db'
  say sum "$(digest "$archive")"
}

# Takes the number of a part. One reply may not hold the whole.
show_sqlite_part() { dd if="$archive" bs=4194304 skip="$1" count=1 2>/dev/null | base64 | tr -d '\n'; }
