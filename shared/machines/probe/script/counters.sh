# The cumulative counters of CPU, network and disk.
# shellcheck shell=sh disable=SC2015,SC2086,SC2154,SC2317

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

# Docker and Podman in a privileged pod put their containers beside the pod's cgroup, under the mount $1. So do a neighbour's.
add_nested_cgroups() {
  [ "$cgroup" != "$1" ] || return 0
  for runtime in dockerd:docker conmon:libpod_parent; do
    [ -d "$1/${runtime#*:}" ] && grep -qsx "${runtime%:*}" /proc/[0-9]*/comm && cgroup="$cgroup $1/${runtime#*:}"
  done
  return 0
}

# Sets `cgroup` to every folder under the mount $1 that counts for the container, if its own has the file $3.
find_counted() {
  find_cgroup "$1" "$2"
  [ -r "$cgroup/$3" ] && add_nested_cgroups "$1"
}

find_cgroups() {
  cpu_cgroup='' io_cgroup=''
  while IFS=: read -r _ controllers path; do
    case ,$controllers, in
    *,cpuacct,*) find_counted /sys/fs/cgroup/cpuacct "$path" cpuacct.usage && cpu_cgroup=$cgroup ;;
    *,blkio,*) find_counted /sys/fs/cgroup/blkio "$path" . && io_cgroup=$cgroup ;;
    ,,) find_counted /sys/fs/cgroup "$path" cpu.stat && cpu_cgroup=$cgroup io_cgroup=$cgroup ;;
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
  for cgroup in $cpu_cgroup; do
    first_line "$cgroup/cpuacct.usage" && say cpu-ns "$line"
    while read -r key value; do
      case $key in
      usage_usec) [ -n "$line" ] || say cpu-us "$value" ;;
      throttled_usec) say throttled-us "$value" ;;
      throttled_time) say throttled-ns "$value" ;;
      esac
    done <"$cgroup/cpu.stat"
  done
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
  read_rdma
}

# A port's counters are the whole node's, so they are a pod's only while something in it may have the device open.
pod_uses_rdma() {
  [ -d "$root/dev/infiniband" ] || return
  for process in /proc/[0-9]*; do [ -r "$process/fd" ] && [ -e "$process/ns/pid" ] || return 0; done
  [ "$(print_holders 'infiniband/uverbs[0-9]+')" != 'listed holders' ]
}

read_rdma() {
  set -- /sys/class/infiniband/*/ports/*
  [ -e "$1" ] || return 0
  [ -z "$in_pod" ] || [ "${uses_rdma:=$(pod_uses_rdma && echo yes || echo no)}" = yes ] || return 0
  for port; do
    name=${port#/sys/class/infiniband/}
    if first_line "$port/counters/port_rcv_data" && received=$line && first_line "$port/counters/port_xmit_data" &&
      case $received$line in *[!0-9]*) false ;; esac; then
      say rdma "$name" "$received" "$line"
    elif first_line "$port/hw_counters/rx_bytes" && received=$line && first_line "$port/hw_counters/tx_bytes"; then
      say efa "$name" "$received" "$line"
    fi
  done
}

read_cgroup_disk() {
  if [ -r "$1/io.stat" ]; then
    while read -r device reads writes _; do
      # A device that has seen no traffic may be listed with no counters.
      case $reads in
      rbytes=*) say disk-bytes "$device" "${reads#*=}" "${writes#*=}" ;;
      *:*) return 1 ;;
      esac
    done <"$1/io.stat"
  else
    file=$1/blkio.throttle.io_service_bytes
    [ -r "${file}_recursive" ] && file=${file}_recursive
    while read -r device direction bytes; do
      [ "$direction" != Total ] || say disk-bytes "$device" "$bytes" 0
    done <"$file"
  fi
}

read_cgroup_disks() {
  [ -n "$io_cgroup" ] || return
  for cgroup in $io_cgroup; do read_cgroup_disk "$cgroup" || return; done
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

# Only clouds that go on billing for a machine that has powered itself off. clouds.ts says what ends the bill on each.
read_cloud() {
  first_line /sys/class/dmi/id/chassis_asset_tag
  tag=$line
  first_line /sys/class/dmi/id/sys_vendor
  case $line/$tag in
  */7783-7084-3265-9085-8269-3286-77)
    say cloud azure
    first_line "$root"/run/cloud-init/.instance-id && case $line in ????????-????-????-????-????????????) say instance "$line" ;; esac
    ;;
  */OracleCloud.com) say cloud oracle ;;
  'Alibaba Cloud'/*) say cloud alibaba ;;
  Akamai/* | Linode/*) say cloud linode ;;
  DigitalOcean/*) say cloud digitalocean ;;
  Hetzner/*) say cloud hetzner ;;
  [Nn]ebius*) say cloud nebius ;;
  Scaleway/*) say cloud scaleway ;;
  Vultr/*) say cloud vultr ;;
  # Whatever files its image has brought along, a machine here stops billing when it powers off.
  'Amazon EC2'/*) return ;;
  Google/*)
    first_line "$root"/etc/google_instance_id && case $line in *[!0-9]*) ;; ?*) say instance "$line" ;; esac
    return
    ;;
  esac
  for mark in lambda:/etc/systemd/system/lambda-jupyter.service lambda:/etc/lambda/guest-agent \
    nebius:/mnt/cloud-metadata/parent-id runpod:/etc/rp_environment vast:/root/.vast_containerlabel \
    vast:/etc/.vast_containerlabel; do
    [ ! -e "$root${mark#*:}" ] || say cloud "${mark%%:*}"
  done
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
  [ -n "$in_pod" ] || [ "$1" != first ] || read_cloud
  say login "$login_ticks"
  seal "$1"
}
