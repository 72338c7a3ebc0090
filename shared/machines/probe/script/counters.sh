# The cumulative counters of CPU, network and disk.
# shellcheck shell=sh disable=SC2015,SC2154,SC2317

# Sets `cgroup` to the container's own folder under the mount $1, given this process's path $2 in that hierarchy.
find_cgroup() {
  cgroup=$1
  # Only the node's root lacks cgroup.type. Any other mount is the container's already.
  [ ! -e "$1/cgroup.type" ] && [ -d "$1$2" ] || return 0
  cgroup=$1$2
  # A login may sit in a cgroup of its own, below the one named by the container's id.
  hex='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]' above=$2
  while [ -n "$above" ]; do
    # shellcheck disable=SC2254
    case ${above##*/} in *$hex$hex$hex$hex*) cgroup=$1$above && break ;; esac
    above=${above%/*}
  done
}

find_cgroups() {
  cpu_cgroup='' io_cgroup=''
  while IFS=: read -r _ controllers path; do
    case ,$controllers, in
    *,cpuacct,*) find_cgroup /sys/fs/cgroup/cpuacct "$path" && [ -r "$cgroup/cpuacct.usage" ] && cpu_cgroup=$cgroup ;;
    *,blkio,*) find_cgroup /sys/fs/cgroup/blkio "$path" && [ -d "$cgroup" ] && io_cgroup=$cgroup ;;
    ,,) find_cgroup /sys/fs/cgroup "$path" && [ -r "$cgroup/cpu.stat" ] && cpu_cgroup=$cgroup io_cgroup=$cgroup ;;
    esac
  done </proc/self/cgroup
}

read_cpu() {
  if [ -z "$in_pod" ]; then
    first_line /proc/stat
    # A sandbox such as gVisor shows only zeros here.
    case $line in 'cpu '*[1-9]*) say "$line" && return ;; esac
    find_cgroups
  fi
  [ -n "$cpu_cgroup" ] || return
  if first_line "$cpu_cgroup/cpuacct.usage"; then
    say cpu-ns "$line"
  else
    while read -r key value; do
      [ "$key" = usage_usec ] && say cpu-us "$value" && break
    done <"$cpu_cgroup/cpu.stat"
  fi
}

# Bridges, veths and tunnels repeat traffic, so they count only where nothing else does.
read_network() {
  real='' virtual='' listed=''
  while IFS=': ' read -r name received _ _ _ _ _ _ _ sent _; do
    listed=1
    case $name in lo | *'|'* | face) continue ;; esac
    entry="net $name $received $sent$nl"
    if [ -e "/sys/class/net/$name/device" ] || [ "$contained$name" = 1eth0 ]; then
      real=$real$entry
    else
      virtual=$virtual$entry
    fi
  done </proc/net/dev
  [ -n "$listed" ] || return
  say "${real:-$virtual}listed net"
  for port in /sys/class/infiniband/*/ports/*; do
    first_line "$port/counters/port_rcv_data" && received=$line && first_line "$port/counters/port_xmit_data" &&
      say rdma "${port#/sys/class/infiniband/}" "$received" "$line"
  done
}

read_cgroup_disks() {
  [ -n "$io_cgroup" ] || return
  if [ -r "$io_cgroup/io.stat" ]; then
    while read -r device reads writes _; do
      # A device that has seen no traffic may be listed with no counters.
      case $reads in
      rbytes=*) say disk-bytes "$device" "${reads#*=}" "${writes#*=}" ;;
      *:*) return 1 ;;
      esac
    done <"$io_cgroup/io.stat"
  else
    file=$io_cgroup/blkio.throttle.io_service_bytes
    [ -r "${file}_recursive" ] && file=${file}_recursive
    while read -r device direction bytes; do
      [ "$direction" != Total ] || say disk-bytes "$device" "$bytes" 0
    done <"$file" || return
  fi
  say listed disk
}

# Partitions, RAID and mapped devices repeat traffic in the same way.
read_disks() {
  real='' virtual=''
  while read -r _ _ name _ _ reads _ _ _ writes _; do
    entry="disk $name $reads $writes$nl"
    if [ -e "/sys/block/$name/device" ]; then
      real=$real$entry
    else
      case $name in loop* | ram* | zram*) ;; *) virtual=$virtual$entry ;; esac
    fi
  done </proc/diskstats || return
  say "${real:-$virtual}listed ${in_pod:+node-}disk"
}

sample() {
  first_line /proc/uptime && say uptime "${line%% *}"
  read_cpu
  read_network
  if [ -n "$in_pod" ]; then read_cgroup_disks || read_disks; else read_disks || read_cgroup_disks; fi
  first_line /proc/sys/kernel/random/boot_id && say boot "$line"
  # An instance on Xen, such as a p3, has no such firmware entry.
  { first_line /sys/class/dmi/id/board_asset_tag || first_line "$root"/run/cloud-init/.instance-id; } &&
    case $line in i-*[!0-9a-f]*) ;; i-?*) say instance "$line" ;; esac
  say login "$login_ticks"
  seal "$1"
}
