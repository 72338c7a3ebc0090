# What is alive, and who is connected to it. The shell reads a byte at a time, so here grep reads and awk shortens.
# shellcheck shell=sh disable=SC2015,SC2016,SC2046,SC2154,SC2317

# grep puts the file's name before every line, so no process can speak for another, whatever it calls itself.
# Fields count from the last bracket. The flag 0x200000 marks the kernel's own threads.
read_stat='
function stat(s, i, n) {
  while (i = index(s, ") ")) { s = substr(s, i + 2); n += i + 1 }
  name_end = n - 2
  if (!n || split(s, f, " ") < 22) return 0
  if (int(f[7] / 2097152) % 2) { kernel += f[12] + f[13]; return 0 }
  return f[1] != "Z" || f[18] > 1
}
function whole(n) { return sprintf("%.0f", n) }
function uptime(s) { getline s <"/proc/uptime"; sub(/ .*/, "", s); print "uptime " s }
{ i = index($0, "/"); pid = substr($0, 1, i - 1); kind = pid == "0" ? "" : substr($0, i + 1, 3) }
'

shorten_times='
BEGIN { uptime() }
stat($0) && rows++ < 6000 { print "time", pid, f[2], whole(f[12] + f[13]), whole(f[14] + f[15]) }
END { print "kernel " whole(kernel) }
'

# The limits keep the answer well under what a client will take. Past the one on text, a process goes by its short name.
shorten_processes='
function encode(s, i, c, t) {
  if (s !~ /[^\t -$&-~]/) return s
  for (i = 1; i <= length(s); i++) { c = substr(s, i, 1); t = t ((c in code) ? code[c] : c) }
  return t
}
function hex(s, i, n) {
  for (i = 1; i <= length(s); i++) n = n * 16 + index("0123456789ABCDEF", substr(s, i, 1)) - 1
  return n + 0
}
function socket(here, there) {
  split($2, here, ":"); split($3, there, ":"); listed = 1
  if ($4 == "0A") listener[here[2]] = $8
  else if ($4 != "01" && $4 != "06") return
  else if (there[1] != here[1] && there[1] !~ /^(0+FFFF0000)?......7F$/) remote[here[2]]++
  else if ($4 == "01" && !seen[there[2], $8]++) callers[there[2]] = callers[there[2]] " " $8
}
function wakeups(pid, s, n, file) {
  file = pid "/status"
  while ((getline s <file) > 0) if (sub(/^voluntary_ctxt_switches:[ \t]*/, "", s)) n = s
  close(file)
  if (n != "") print "wakeups", pid, n
}
BEGIN {
  uptime()
  for (i = 1; i < 256; i++) if (i != 9 && (i < 32 || i > 126 || i == 37)) code[sprintf("%c", i)] = sprintf("%%%02X", i)
}
kind == "sta" && stat($0) {
  order[++count] = pid; i = index($0, "("); name[pid] = substr($0, i + 1, name_end - i); gsub(/[^!-~]|%/, "?", name[pid])
  row[pid] = f[2] " " f[3] " " f[1] " " f[5] " " int(f[7] / 64) % 2 " " whole(f[12] + f[13]) " " whole(f[14] + f[15]) " " f[9] " " f[20]
  if (f[1] == "Z") args[pid] = ""
  if (name[pid] ~ /^(sshd|nvidia-smi$)/) suspects = suspects " /proc/" pid "/comm"
  if (f[5] && name[pid] ~ /sh$/) shell[pid]
  if (name[pid] == "atd") has_atd = 1
}
kind == "cmd" {
  s = substr($0, i + 9, 600)
  if (!(pid in args)) args[pid] = s; else if (length(args[pid]) < 600) args[pid] = args[pid] "\n" s
}
kind == "cgr" && match($0, /^[^\/]*\/cgroup:[^\/]*\/system\.slice\/([^\/]*\.slice\/)?[-A-Za-z0-9_.@]*\.service/) {
  s = substr($0, 1, RLENGTH); sub(/.*\//, "", s); sub(/@.*/, "@.service", s); unit[pid] = s; units[s]
}
pid == "0" && $1 ~ /^0\/[-A-Za-z0-9_.@]*\.service$/ { s = substr($1, 3); sub(/@.*/, "@.service", s); units[s]; print "restarting " s; next }
pid == "" && $1 ~ /^(sl|[0-9]+:)$/ { socket() }
kind == "uid" { uid[pid] = $2; uids[$2] }
END {
  print "suspects" suspects
  for (n = 1; n <= count; n++) {
    pid = order[n]
    if (!(pid in args && pid in uid)) continue
    s = args[pid]
    if (s in first) s = "=" first[s]
    else if (text > 200000) s = "?"
    else { first[s] = pid; s = ":" encode(length(s) > 512 ? substr(s, 1, 512) "..." : s); text += length(s) }
    s = "p " pid " " row[pid] " " uid[pid] " " (pid in unit ? unit[pid] : "-") " :" name[pid] " " s
    if ((size += length(s)) > 700000) { print "cut short"; break }
    print s
    if (pid in shell && shells++ < 200) wakeups(pid)
  }
  print "kernel " whole(kernel)
  while ((getline s <"/etc/passwd") > 0) if (split(s, f, ":") > 2 && f[3] in uids && f[1] ~ /^[!-~]+$/) print "user", f[3], f[1]
  while ((getline s <"/proc/self/mounts") > 0) if (s ~ /^[^ ]+ \/proc proc .*hidepid=[^0o]/) print "mounted hidepid"
  for (port in listener) if (port in remote || ports++ < 500) print "port", hex(port), listener[port], remote[port] + 0 callers[port]
  if (listed) print "listed ports"
  while ((getline s <"net/snmp") > 0) if (s ~ /^Ip: 1 / && split(s, f, " ") > 7) print "forwarded " f[7]
  while ((getline s <"/var/lib/nfs/rmtab") > 0) mounts++
  if (mounts && (getline s <"fs/nfsd/threads") > 0 && s > 0) print "nfs-mounts " mounts
  if (has_atd && ("atq" | getline s) > 0 && s ~ /^[0-9]/) print "at-job"
  for (s in units) files = files " /etc/systemd/system/" s " /usr/lib/systemd/system/" s " /lib/systemd/system/" s
  if (files) system("stat -c \"unit %n %Y %Z %y\"" files)
  print "listed processes"
}
'

print_times() {
  cd /proc || return
  set -- [0-9]*
  grep -asH '' $(printf '%s/stat ' "$@") | awk "$read_stat$shorten_times"
}

# The kernel walks its whole hash table again for the read that finds the end. One read gives whole rows, and leaves
# part of a page unused only if there are no more.
print_sockets() {
  rows=$(dd bs=1024k count=1)
  printf '%s\n' "$rows"
  [ -n "$rows" ] && [ ${#rows} -lt 3800 ] || grep ''
}

# Owners come last: a process that has none by then has ended, and is left out.
print_processes() {
  cd /proc || return
  command -v awk >/dev/null || { echo missing awk && return; }
  set -- [0-9]*
  {
    grep -asH '' $(printf '%s/stat ' "$@" && printf '%s/cmdline ' "$@")
    if [ -d /run/systemd/system ]; then
      grep -sHF .service $(printf '%s/cgroup ' "$@")
      timeout 1 systemctl list-units --type=service --state=auto-restart --plain --no-legend | sed 's|^ *|0/|'
    fi
    print_sockets <net/tcp
    print_sockets <net/tcp6
    stat -c '%n/uid %u' "$@"
  } | tr '\0\t' '\t ' | awk "$read_stat$shorten_processes"
  [ -z "${SSH_CONNECTION-}" ] || echo "ssh-port ${SSH_CONNECTION##* }"
}

# The start of a pair, so that CPU time can be traced to the processes that used it.
read_times() {
  body=$(print_times)$nl
  seal times
}

# Reading a command line waits for ever on a process that is stuck with its memory locked.
read_processes() {
  announce_wait
  process_list=$(within "$list_limit" print_processes || echo "${nl}timed out")
  body=$process_list$nl
  seal processes
  flush
}
