# What the other parts share. Numbers are sent as raw text, in blocks that end with their own length.
# shellcheck shell=sh disable=SC2015,SC2154,SC2317

nl='
'

say() { body=$body$*$nl; }

seal() {
  out="$out$nl@lastcall $1$nl$body@end ${#body}$nl"
  body=
}

flush() {
  printf %s "$out"
  out=
}

# Tells the reader that any delay from here on may be of our own making.
announce_wait() {
  seal wait
  flush
}

first_line() {
  line=
  read -r line <"$1"
  [ -n "$line" ]
}

# A process's name may hold spaces, brackets and newlines, so fields count from its end.
# shellcheck disable=SC2086
read_process() {
  line=
  while read -r part; do line=$part; done <"/proc/$1/stat"
  set -- ${line##*) }
  [ $# -ge 20 ] || return
  state=$1 parent=$2 terminal=$5 ticks=$((${12} + ${13} + ${14} + ${15})) started=${20}
}

read_title() {
  first_line "/proc/$1/cmdline"
  title=$line
}

pid_of() {
  pid=${1#/proc/}
  pid=${pid%/*}
}

# Sets `children` to those of the processes in $1, which is written 12|34.
children_of() {
  children=
  # shellcheck disable=SC2013
  for file in $(grep -lE "\) . ($1) " /proc/[0-9]*/stat); do
    pid_of "$file"
    read_process "$pid" && case "|$1|" in *"|$parent|"*) children="$children $pid" ;; esac
  done
}

end_tree() {
  children=
  # A /proc of another pid namespace would name the wrong processes.
  [ -z "$own_proc" ] || children_of "$1"
  kill -9 "$1"
  for child in $children; do end_tree "$child"; done
}

# Unlike timeout(1), never waits for a command that cannot be killed.
within() {
  sleep "$1" >/dev/null &
  timer=$!
  (
    # shellcheck disable=SC2064
    trap "kill -9 $timer" EXIT
    "$2"
  ) &
  job=$!
  wait "$timer"
  if [ $? -gt 128 ]; then
    wait "$job"
    return 0
  fi
  end_tree "$job"
  return 1
}

# For the command of `within`, which is then waited for however long it takes.
lift_limit() {
  trap - EXIT
  kill -9 "$timer"
}
