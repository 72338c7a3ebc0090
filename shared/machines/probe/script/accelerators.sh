# GPUs and other accelerators.
# shellcheck shell=sh disable=SC2015,SC2154,SC2317

query_nvidia() {
  # Where GKE mounts the driver. An ssh login does not get the container's environment.
  export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"
  answer=$(nvidia-smi --query-gpu=index,utilization.gpu,memory.used --format=csv,noheader,nounits 2>&1)
  say "exit $?$nl$answer"
  seal nvidia
  flush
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
  cards=0
  if [ -n "$contained" ]; then
    for device in "$root"/dev/nvidia[0-9]*; do [ -e "$device" ] && cards=1; done
  else
    for device in /sys/bus/pci/devices/*; do
      first_line "$device/vendor" && [ "$line" = 0x10de ] && first_line "$device/class" || continue
      case $line in 0x03*) cards=$((cards + 1)) ;; esac
    done
    [ "$cards" = 0 ] && [ -e "$root"/dev/nvidia0 ] && cards=1
  fi
}

read_amd() {
  found=
  for device in "$root"/dev/dri/renderD*; do
    device=/sys/class/drm/${device##*/}/device
    [ -e "$device/gpu_busy_percent" ] || continue
    found=1
    if first_line "$device/gpu_busy_percent"; then say amd "$line"; else say unreadable AMD; fi
  done
  [ -z "$found" ] && [ -e "$root"/dev/kfd ] && say unreadable AMD
}

read_accelerators() {
  count_nvidia
  say cards "$cards"
  read_amd
  for device in "$root"/dev/neuron[0-9]* "$root"/dev/hl[0-9]* "$root"/dev/accel[0-9]* "$root"/dev/accel/accel[0-9]*; do
    [ -e "$device" ] && say unreadable "${device#"$root"}" && break
  done
  if ! command -v nvidia-smi >/dev/null; then
    say smi absent
    seal accelerators
  elif nvidia_is_stuck; then
    say smi stuck
    seal accelerators
  else
    say smi asked
    seal accelerators
    announce_wait
    within "$gpu_limit" query_nvidia || seal nvidia-timeout
  fi
}
