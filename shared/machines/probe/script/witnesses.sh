# Asks the applications that are running whether they are in use. Each has a function `ask_NAME`, which finds `pid` and
# `uid` set and prints its answer. Any user can start a process that looks like one of them, so nothing that it names is
# run, and the only address dialled is one that it listens on here.
# shellcheck shell=sh disable=SC2015,SC2016,SC2154,SC2317

# Prints the name, pid and owner of each, and how many of its kind that owner has. A process under another of its own
# kind is a part of that one. The rules in `applications` follow it.
find_applications='
$1 != "p" { next }
{ parent[$2] = $3; owner[$2] = $12 }
$15 ~ /^=/ { if (substr($15, 2) in kind) kind[$2] = kind[substr($15, 2)]; next }
{ pid = $2; s = $0; sub(/^[^:]*:[^ ]* :/, "", s); gsub(/\t|%0A/, " ", s) }
END {
  for (pid in kind) if (!(parent[pid] in kind && kind[parent[pid]] == kind[pid])) { top[pid]; alike[kind[pid], owner[pid]]++ }
  for (pid in top) if (found++ < 50) print kind[pid], pid, owner[pid], alike[kind[pid], owner[pid]]
}
'

# Prints the address, port and inode of its listener on the wanted port, or else of its only one. Where its open files
# are hidden from this login, the wanted port must at least be its user's.
find_listener='
function hex(s, i, n) {
  for (i = 1; i <= length(s); i++) n = n * 16 + index("0123456789ABCDEF", substr(s, i, 1)) - 1
  return n + 0
}
function dotted(s) { return hex(substr(s, 7, 2)) "." hex(substr(s, 5, 2)) "." hex(substr(s, 3, 2)) "." hex(substr(s, 1, 2)) }
function listeners(file, s, f, at, port, address) {
  while ((getline s <(net file)) > 0) {
    split(s, f, " "); split(f[2], at, ":"); port = hex(at[2])
    if (f[4] != "0A" || (sockets ? !(f[10] in held) : f[8] != uid || port != wanted) || port in found) continue
    if (at[1] ~ /^0+$/) address = length(at[1]) > 8 && has_v6 ? "::1" : "127.0.0.1"
    else if (at[1] ~ /^0+01000000$/ && length(at[1]) > 8) address = "::1"
    else if (length(at[1]) == 8 && (at[1] ~ /7F$/ || dotted(at[1]) in own)) address = dotted(at[1])
    else continue
    found[port] = only = address " " port " " f[10]; ports++
  }
}
match($0, /-> socket:\[[0-9]+\]$/) { held[substr($0, RSTART + 11, RLENGTH - 12)]; sockets++ }
END {
  while ((getline s <(net "fib_trie")) > 0) { split(s, f, " "); if (s ~ /32 host LOCAL/) own[last]; else if (f[1] == "|--") last = f[2] }
  while ((getline s <(net "if_inet6")) > 0) if (s ~ /^0+1 /) has_v6 = 1
  listeners("tcp"); listeners("tcp6")
  if (wanted in found) print found[wanted]; else if (ports == 1) print only
}
'

# Prints the port at which Docker, as root, publishes one of a container on this machine's loopback address.
find_published='
BEGIN { while ((getline s <(net "fib_trie")) > 0) { split(s, f, " "); if (s ~ /32 host LOCAL/) own[last]; else if (f[1] == "|--") last = f[2] } }
$12 == 0 && $14 == ":docker-proxy" {
  for (i = 15; i < NF; i++) flag[$i] = $(i + 1)
  if (flag["-proto"] == "tcp" && flag["-host-ip"] ~ /^(0.0.0.0|127.0.0.1)$/ && flag["-container-ip"] in own && flag["-container-port"] == wanted) {
    print flag["-host-port"] + 0
    exit
  }
}
'

# Ends the asking, with the reason.
give_up() {
  echo "unasked $*"
  exit
}

# The value after the flag $1 on its command line.
option() {
  tr '\0=' '\n\n' <"/proc/$pid/cmdline" | awk -v flag="$1" 'last == flag { value = $0 } { last = $0 } END { print value }'
}

variable() {
  tr '\0' '\n' <"/proc/$pid/environ" | sed -n "s/^$1=//p" | head -n 1
}

# Prints a file only if it is the application's user's, so that a link cannot lead a root login to another's secret.
own_file() {
  [ -f "$1" ] && [ ! -L "$1" ] && { [ "$(stat -L -c %u /proc/self/fd/0)" = "$uid" ] && head -c 8192; } <"$1"
}

# Sets `address` and `port`, and `enter` if they are in a container's network. $1 is the port expected, $2 its default.
# shellcheck disable=SC2046,SC2012
locate() {
  wanted=$1 enter=''
  case $wanted in '' | *[!0-9]*)
    # The default port may be its twin's.
    [ "$alike" = 1 ] || [ -r "/proc/$pid/fd" ] || give_up its port was not found
    wanted=$2
    ;;
  esac
  set -- $(ls -ln "/proc/$pid/fd" | awk -v net="/proc/$pid/net/" -v uid="$uid" -v wanted="$wanted" "$find_listener")
  [ $# = 3 ] || give_up its port was not found
  address=$1 port=$2
  if ! grep -qs " $3 " /proc/net/tcp /proc/net/tcp6; then
    enter="nsenter -t $pid -n"
    if ! $enter true; then
      port=$(printf %s "$process_list" | awk -v net="/proc/$pid/net/" -v wanted="$port" "$find_published")
      address=127.0.0.1 enter=''
      [ -n "$port" ] || give_up it is in a container whose network this login cannot reach
    fi
  fi
  echo port "$port"
}

# A bare connection knows no proxy and no redirect. Slim images have bash but no curl, and BusyBox has nc.
connect() {
  if [ -n "$tls" ]; then
    case $address in *:*) address="[$address]" ;; esac
    $enter openssl s_client -quiet -connect "$address:$port"
  elif command -v bash >/dev/null; then
    $enter bash --norc -c 'exec 3<>"/dev/tcp/$0/$1" && cat >&3 && exec cat <&3' "$address" "$port"
  else
    # nc hangs up its side when its input ends, and a server may then drop the request. The sleep keeps that open.
    {
      cat
      sh -c 'sleep "$1"; :' lastcall-probe "$witness_limit" &
    } | $enter nc "$address" "$port"
  fi
}

# Sets `reply` to the body at the path $1. printf is built in, so a token in `header` is on no command line.
get() {
  reply=$(printf 'GET %s HTTP/1.0\r\nHost: localhost\r\n%b\r\n' "$1" "$header" | connect | head -c 4000000)
  [ ${#reply} -lt 3999000 ] || give_up its answer is too long
  case $reply in
  HTTP/1.?' 200'*) ;;
  HTTP/1.?' 40'[13]* | HTTP/1.?' 302'*) give_up it wants a password or a token that could not be read ;;
  *) give_up it gave no usable answer ;;
  esac
}

# Prints the key $1 and the sum of the reply's Prometheus series that match $2, if there are any.
total() {
  printf '%s\n' "$reply" | series=$2 awk -v key="$1" '
    $0 ~ "^(" ENVIRON["series"] ")[{ ]" { if (!sub(/.*}/, "")) $1 = ""; $0 = $0; sum += $1; found = 1 }
    END { if (found) printf "%s %.0f\n", key, sum }'
}

# Prints the key $1 and the other arguments' values, for each flat JSON object of the reply that has the first of them.
objects() {
  printf '%s\n' "$reply" | tr '{\n' '\n ' | awk -v fields="$*" '
    BEGIN { n = split(fields, field, " ") }
    {
      row = field[1]
      for (i = 2; i <= n; i++) {
        if (match($0, "\"" field[i] "\": *\"?[-A-Za-z0-9_.:+]+")) { s = substr($0, RSTART, RLENGTH); sub(/^[^:]*: *"?/, "", s) }
        else if (i == 2) next
        else s = "-"
        row = row " " substr(s, 1, 64)
      }
      print row
    }'
}

# All at once, so that one which hangs costs only its own answer. Each line is one write, and so arrives whole.
# shellcheck disable=SC2086
ask_all() {
  set -- $found
  while [ $# -ge 4 ]; do
    pid=$2 uid=$3 alike=$4 header='' tls=''
    { ("ask_$1") && echo end; } | awk -v pid="$pid" 'NR <= 500 && /^[ -~]+$/ { print pid, substr($0, 1, 300); fflush(); next } { exit }' &
    shift 4
  done
  wait
}

read_witnesses() {
  case $notes in *applications) ;; *) return 0 ;; esac
  found=$(printf %s "$process_list" | awk "$find_applications$applications")
  [ -n "$found" ] || return 0
  body=$(within "$witness_limit" ask_all | head -c 100000)$nl
  seal witnesses
  flush
}
