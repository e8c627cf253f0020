# shellcheck shell=sh
# Joins standard input and output to a TCP port. Takes a host and the port.
command -v bash >/dev/null || exec nc -w 6 "$@"
# sshd allows few sessions, so this one ends if the port is silent, or if either side closes.
exec bash -c '
  trap "kill \$(jobs -p)" EXIT
  (sleep 3 && kill -KILL $$) </dev/null >/dev/null 2>&1 &
  exec 3<>"/dev/tcp/$1/$2" || exit
  kill $! && wait $!
  cat <&0 >&3 &
  cat <&3 &
  wait -n' relay "$@"
