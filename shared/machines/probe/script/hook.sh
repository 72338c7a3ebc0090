# Starts beforeStop at most once, and says how it stands. It is no part of the probe, which only reads `ended`.
#
# The caller sets `id`, `command`, `limit` in seconds, `boot`, `may_start`, `tenths` (how long to wait for a quick one)
# and the command's own variables.
# shellcheck shell=sh disable=SC2015,SC2016,SC2154

folders=${LASTCALL_ROOT-}/tmp/lastcall-hook
folder=$folders-$id

# By its first words, the probe knows it and all that it runs. `ended` holds the boot id, its start in ticks, the
# uptime at its end, the ticks that it used, and its exit status. Only the time tells an overrun, since BusyBox's
# timeout passes on the status of a command that leaves politely.
runner=': lastcall-hook
folder=$1 limit=$2
echo $$ >"$folder/pid"
read -r began _ </proc/uptime
timeout "$limit" sh -c "$3" >"$folder/log" 2>&1
status=$? word=ended
read -r now _ </proc/uptime
[ $((${now%.*}${now#*.} - ${began%.*}${began#*.})) -lt $((limit * 100)) ] || word=overran
read -r boot </proc/sys/kernel/random/boot_id
read -r stat </proc/$$/stat
set -- ${stat##*) }
echo "${boot:-unread} ${20} $now $((${12} + ${13} + ${14} + ${15})) $word $status" >"$folder/ending"
mv "$folder/ending" "$folder/ended"
'

# Another user could have made it, to pass a hook off as finished.
is_ours() { [ -d "$1" ] && [ ! -L "$1" ] && [ -O "$1" ]; }

# A withdrawn or replaced action leaves its hook running, and two at once could spoil what they save.
earlier_runs() {
  [ ! -e "$folder" ] && for old in "$folders"-*; do
    is_ours "$old" && read -r pid <"$old/pid" && tr '\0' ' ' <"/proc/$pid/cmdline" | grep -qF "$old" && return
  done
}

start() {
  for old in "$folders"-*; do is_ours "$old" && [ -f "$old/ended" ] && rm -rf "$old"; done
  export LASTCALL_TARGET LASTCALL_ACTION LASTCALL_CAUSE
  setsid sh -c "$runner" sh "$folder" "$limit" "$command" </dev/null >/dev/null 2>&1 &
  while [ ! -f "$folder/ended" ] && [ $((tenths -= 1)) -ge 0 ]; do sleep 0.1; done
}

standing() {
  read -r now </proc/sys/kernel/random/boot_id
  [ -z "$boot" ] || [ -z "$now" ] || [ "$boot" = "$now" ] || { echo rebooted && return; }
  [ -n "$may_start" ] && earlier_runs && echo behind && return
  # Of two checks, only one can make the folder.
  [ -z "$may_start" ] || ! mkdir -m 700 "$folder" || start
  is_ours "$folder" || { [ -n "$may_start" ] && echo unwritable || echo lost; return; }
  pid=
  read -r pid <"$folder/pid"
  [ -n "$pid" ] && ! kill -0 "$pid" && word=killed || word=running
  [ ! -f "$folder/ended" ] || read -r _ _ _ _ word <"$folder/ended"
  echo "$word"
  tail -c 600 "$folder/log"
}

printf '@lastcall hook %s\n\n@lastcall told\n' "$(standing 2>/dev/null)"
