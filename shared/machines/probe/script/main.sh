# Reads how busy a Linux machine is. It writes nothing, needs no root, and uses builtins wherever it can.
#
# The caller sets, in seconds, `pause` (between two samples; empty for one), `list_limit` (for a try with the list of
# processes), `limit` (for one without), `gpu_limit`, `witness_limit` and `file_limit`; and `in_pod` and `progress_file`,
# which may be empty. It sends the other files of this folder first, and removes whole-line comments and indentation.
# shellcheck shell=sh disable=SC2015,SC2154,SC2317,SC3013

probe() {
  read_login
  [ -z "$in_pod" ] || find_cgroups
  [ -z "$pause" ] || read_times
  sample first
  if [ -n "$pause" ]; then
    announce_wait
    sleep "$pause"
    sample second
  fi
  [ -n "$is_second_try" ] || read_processes
  read_sessions
  seal sessions
  read_hook
  find_accelerators
  # Whatever can hang from here on has a limit of its own.
  lift_limit
  if [ -n "$progress_file" ]; then
    announce_wait
    within "$file_limit" read_progress || { say unread its file system did not answer && seal progress; }
  fi
  read_witnesses
  read_accelerators
  # Last, so that the second look sees a file that is seconds old.
  read_keeps
  read_process self && say spent "$ticks"
  seal end
  flush
}

# How the last beforeStop of this boot ended, so that its load is not taken for work.
read_hook() {
  for file in "$root"/tmp/lastcall-hook-*/ended; do
    [ -f "$file" ] && [ -O "${file%/*}" ] && [ ! -L "${file%/*}" ] && first_line "$file" && say ended "$line"
  done
  [ -z "$body" ] || seal hook
}

main() {
  # After a disconnect the script still runs to its end, and so cleans up.
  trap '' PIPE
  export LC_ALL=C
  PATH=$PATH:/usr/bin:/bin:/usr/local/bin:/usr/local/nvidia/bin:/opt/bin:/run/current-system/sw/bin:/usr/lib/wsl/lib
  # Where device files are looked for, other than pseudo-terminals. Test hosts cannot have a /dev of their own.
  root=${LASTCALL_ROOT-}
  body='' out='' notes='' is_second_try='' own_proc='' contained='' suspects='' cpu_cgroup='' io_cgroup=''
  [ /proc/self -ef /proc/$$ ] && own_proc=1
  if [ -n "$in_pod" ] || [ -e /.dockerenv ] || [ -e /run/.containerenv ] || [ -e /run/systemd/container ] ||
    [ -d /var/run/secrets/kubernetes.io ]; then
    contained=1
  fi
  within "$list_limit" probe && return
  # Reading a command line waits for ever on a process that is stuck with its memory locked.
  seal processes-timeout
  is_second_try=1
  within "$limit" probe
}

# A child that read standard input would eat the script.
main </dev/null 2>/dev/null
exit
