# GPUs and other accelerators.
# shellcheck shell=sh disable=SC2012,SC2015,SC2016,SC2154,SC2317

# Says who has a device open. $1 is a pattern for the paths under /dev.
print_holders() {
  cd /proc || return
  ls -lnq [0-9]*/fd | awk -v device="^$root/dev/($1)\$" '
    /^[0-9]+\/fd:$/ { pid = $0 + 0 }
    / -> / && $NF ~ device && !seen[pid]++ { print "holder " pid }
    END { if (pid) print "listed holders" }'
}

# Wanted only while a GPU is at full load with no memory traffic.
print_io() {
  cd /proc || return
  grep -sH '^[rw]char' [0-9]*/io | awk -F '[/: ]+' '$3 == "rchar" { n = $4; next } rows++ < 4000 { print "io", $1, n, $4 }'
}

# Sends what the command after $1 prints, and its status, as the block $1.
send() {
  block=$1
  shift
  answer=$("$@" 2>&1)
  say "exit $?$nl$answer"
  seal "$block"
  flush
}

# One field that the driver does not know fails the whole query. Columns are only ever dropped from the end.
list_nvidia() {
  signs=,utilization.memory,power.draw,power.limit
  for more in "$signs,utilization.encoder,utilization.decoder" "$signs" ''; do
    list=$(nvidia-smi "--query-gpu=index,utilization.gpu,memory.used$more" --format=csv,noheader,nounits 2>&1)
    status=$?
    case $status:$nl$list in *"$nl"[0-9]*,* | 6:* | 9:* | 12:* | 15:* | 18:*) break ;; esac
  done
  say "exit $status$nl$list"
  seal nvidia
  flush
}

query_nvidia() {
  # Where GKE mounts the driver. An ssh login does not get the container's environment.
  export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"
  list_nvidia
  listed='' in_use='' sliced=''
  rest=$list$nl
  while [ -n "$rest" ]; do
    row=${rest%%"$nl"*} rest=${rest#*"$nl"}
    case $row in [0-9]*,*) listed=1 ;; *) continue ;; esac
    case ${row#*, }, in
    '0, '?,* | '0, '??,*) continue ;;
    '[N/A],'* | 'N/A,'*) sliced=1 ;;
    9?,* | 100,*) case ${row#*, *, *, } in 0,*) spins=1 ;; esac ;;
    esac
    in_use=1
  done
  case $listed$more in 1*coder | '' | ,*) ;; *) send nvidia-video nvidia-smi -q -d UTILIZATION ;; esac
  [ -n "$in_use" ] || return 0
  send nvidia-holders nvidia-smi --query-compute-apps=pid --format=csv,noheader,nounits
  # The driver gives a container its node's pids, or none, and may not tell a user about a MIG slice.
  if [ -n "$contained$sliced" ] && [ -n "$nvidia_files" ]; then held="${held:+$held|}nvidia[0-9]+"; fi
}

query_devices() {
  spins=
  [ "$smi" != asked ] || query_nvidia
  if [ -n "$held" ]; then
    say "$(print_holders "$held")"
    seal holders
    flush
  fi
  if [ -n "$spins" ]; then
    say "$(print_io)"
    seal io
    flush
  fi
}

# One that was killed and is still there is stuck in the driver, and a second would only join it.
nvidia_is_stuck() {
  for file in $suspects; do
    pid_of "$file"
    first_line "$file" && [ "$line" = nvidia-smi ] && read_process "$pid" && [ "$state" != Z ] || continue
    while read -r key value; do
      case $key$value in ShdPnd:*[13579bdf]??) return 0 ;; esac
    done <"/proc/$pid/status"
  done
  return 1
}

# A container sees its node's PCI bus, so there only device files tell what is its own.
count_nvidia() {
  on_bus=0 nvidia_files=
  for device in "$root"/dev/nvidia[0-9]*; do [ -e "$device" ] && nvidia_files=1; done
  [ -n "$in_pod" ] || for device in /sys/bus/pci/devices/*; do
    first_line "$device/class" && case $line in 0x03*) ;; *) continue ;; esac &&
      first_line "$device/vendor" && [ "$line" = 0x10de ] && on_bus=$((on_bus + 1))
  done
  if [ -z "$contained" ] && [ "$on_bus" -gt 0 ]; then say cards "$on_bus"; else say cards "${nvidia_files:-0}"; fi
  [ "$on_bus" = 0 ] || say bus nvidia
}

read_amd() {
  found=
  for device in "$root"/dev/dri/renderD*; do
    device=/sys/class/drm/${device##*/}/device
    [ -e "$device/gpu_busy_percent" ] || continue
    found=1
    # Asked for its load, a suspended card would wake up or give an error.
    if first_line "$device/power/runtime_status" && [ "$line" = suspended ]; then
      say amd 0
    elif first_line "$device/gpu_busy_percent"; then
      say amd "$line"
    else
      say unreadable AMD
    fi
  done
  [ -z "$found" ] && [ -e "$root/dev/kfd" ] && say unreadable AMD
}

# Google's disks and network cards have the vendor of its TPUs.
is_tpu_group() {
  for member in "/sys/kernel/iommu_groups/$1/devices"/*; do
    first_line "$member/vendor" && [ "$line" = 0x1ae0 ] || continue
    first_line "$member/class" && case $line in 0x01* | 0x02*) continue ;; esac
    first_line "$member/device" && [ "$line" = 0x0042 ] || return 0
  done
  return 1
}

# Neuron, Gaudi and TPU devices tell no utilisation. Sets `held` to a pattern for them.
find_opaque() {
  held=
  for device in "$root"/dev/neuron[0-9]* "$root"/dev/hl[0-9]* "$root"/dev/accel[0-9]* "$root"/dev/accel/accel[0-9]* \
    "$root"/dev/vfio/[0-9]*; do
    [ -e "$device" ] || continue
    device=${device#"$root"/dev/}
    case $device in vfio/*) is_tpu_group "${device#*/}" || continue ;; esac
    say opaque "/dev/$device"
    held=${held:+$held|}$device
  done
}

find_accelerators() {
  count_nvidia
  read_amd
  find_opaque
  if ! command -v nvidia-smi >/dev/null; then smi=absent; elif nvidia_is_stuck; then smi=stuck; else smi=asked; fi
  say smi "$smi"
  seal accelerators
}

read_accelerators() {
  [ "$smi" = asked ] || [ -n "$held" ] || return 0
  announce_wait
  within "$gpu_limit" query_devices || seal nvidia-timeout
}
