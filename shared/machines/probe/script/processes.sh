# What is alive, and who is connected to it. The shell reads a byte at a time, so here awk does the reading.
# shellcheck shell=sh disable=SC2015,SC2016,SC2034,SC2046,SC2154,SC2317

# awk seals its own block, and prints nothing before it has all of it.
send_block='
function say(s) { batch = batch s "\n"; if (++lines % 20 == 0) set_aside() }
function set_aside() { batches[++full] = batch; size += length(batch); batch = "" }
function seal(i) {
  set_aside()
  print "\n@lastcall " block
  for (i = 1; i <= full; i++) printf "%s", batches[i]
  print "@end " size
}
function say_uptime(s) { getline s <"/proc/uptime"; sub(/ .*/, "", s); say("uptime " s) }
'

# A process can call itself anything, so `stat` leaves only the fields after the last bracket in $0. It drops those from
# an unlimited RSS on, which only cost time. The flag 0x200000 marks the kernel's own threads.
read_stat='
function whole(file, s, part) {
  while ((getline part <file) > 0) s = s part
  close(file)
  return s
}
function stat(folder, s, i) {
  name = s = whole(folder "/stat")
  while (i = index(s, ") ")) s = substr(s, i + 2)
  i = index(name, "("); pid = substr(name, 1, i - 2); name = substr(name, i + 1, length(name) - length(s) - i - 2)
  $0 = (i = index(s, " 18446744073709551615 ")) ? substr(s, 1, i) : s
  if (NF < 22) return 0
  if ($7 % 4194304 >= 2097152) { kernel += $12 + $13; return 0 }
  return $1 != "Z" || $18 > 1
}
'

list_times='
BEGIN {
  say_uptime()
  for (n = 1; n < ARGC; n++) if (stat(ARGV[n]) && rows++ < 6000) say(sprintf("time %s %s %.0f %.0f", pid, $2, $12 + $13, $14 + $15))
  say(sprintf("kernel %.0f", kernel))
  seal()
}
'

# Gives the arguments with a tab after each. BusyBox's awk ends a record at a NUL, and gawk and mawk keep it. Others,
# such as mawk before 1.3.4, lose what follows it, which shows on their own command line. Those get help from tr.
# BusyBox before 1.34 takes a variable before a bracket for a call, even with a space between them.
read_command='
function arguments(folder, file, s, part) {
  file = folder "/cmdline"
  if (loses_nul) file = "tr \"\\0\" \"\\1\" <" file
  while (length(s) < 600 && (loses_nul ? (file | getline part) : (getline part <file)) > 0) {
    part = substr(part, 1, 600)
    if (index(part, "\t")) gsub(/\t/, " ", part)
    if (nul != "") gsub(nul, "\t", part)
    s = s part "\t"
  }
  close(file)
  return s
}
function encode(s, i, c, t) {
  if (!has_codes++) for (i = 1; i < 256; i++) if (i != 9 && (i < 32 || i > 126 || i == 37)) code[sprintf("%c", i)] = sprintf("%%%02X", i)
  for (i = 1; i <= length(s); i++) { c = substr(s, i, 1); if (c in code) c = code[c]; t = t c }
  return t
}
'

# Each table costs the kernel a walk over all its buckets, however few are in use, and another for the read that finds
# the end. So `rows` is one read of that for IPv4, which gives whole rows, and leaves part of a page unused only if there
# are no more. That for IPv6 is read only if the kernel counts other connections than were shown.
# Addresses are compared as text, since 05E14064 is also a number.
read_sockets='
function hex(s, i, n) {
  for (i = 1; i <= length(s); i++) n = n * 16 + index("0123456789ABCDEF", substr(s, i, 1)) - 1
  return n + 0
}
function socket(here, there) {
  split($2, here, ":"); split($3, there, ":"); listed = 1
  if ($4 == "0A") listener[here[2]] = $8
  if ($4 != "01" && $4 != "06") return
  shown++
  if (there[1] "" != here[1] && there[1] !~ /^(0+FFFF0000)?......7F$/) remote[here[2]]++
  else if ($4 == "01" && !seen[there[2], $8]++) callers[there[2]] = callers[there[2]] " " $8
}
function say_ports(rows, row, n, s, f, connections, port, ports) {
  if (rows != "" && length(rows) < 3800) for (n = split(rows, row, "\n"); n; n--) { $0 = row[n]; socket() }
  else while ((getline <"net/tcp") > 0) socket()
  while ((getline s <"net/snmp") > 0) if (s ~ /^(Ip|Tcp): [0-9]/ && split(s, f, " ") > 9) {
    if (f[1] == "Tcp:") connections += f[10]
    else if (f[2] == 1) say("forwarded " f[7])
  }
  while ((getline s <"net/sockstat") > 0) if (split(s, f, " ") > 6 && f[1] == "TCP:") connections += f[7]
  if (!shown || shown != connections) while ((getline <"net/tcp6") > 0) socket()
  for (port in listener) if (port in remote || ports++ < 500) say("port " hex(port) " " listener[port] " " (remote[port] + 0) callers[port])
  if (listed) say("listed ports")
}
'

# The limits keep the answer well under what a client will take. Past the one on text, a process goes by its short name.
# A parent is read before its child, which would otherwise pass for an orphan if both ended in between. A process with
# no command line is most often ending (flag 4) or starting a program, so it is listed only if it rests that way.
# What the shell needs to know comes before the block. The arguments are the first read of the TCP table, the units that
# are restarting, and then each pid and its owner.
list_processes='
function command(s) {
  if (s in first) return "=" first[s]
  if (text > 200000) return "?"
  first[s] = pid
  if (length(s) > 512) s = substr(s, 1, 512) "..."
  if (s ~ /[^\t -$&-~]/) s = encode(s)
  text += length(s)
  return ":" s
}
function known_unit(s) { sub(/.*\//, "", s); sub(/@.*/, "@.service", s); units[s]; return s }
function unit(n, line) {
  for (n = split(whole(pid "/cgroup"), line, "\n"); n; n--) if (match(line[n], /^[^\/]*\/system\.slice\/([^\/]*\.slice\/)?[-A-Za-z0-9_.@]*\.service/)) {
    return known_unit(substr(line[n], 1, RLENGTH))
  }
  return "-"
}
function say_wakeups(part, f) {
  if (split(whole(pid "/status"), part, "\nvoluntary_ctxt_switches:") == 2 && split(part[2], f, " ")) say("wakeups " pid " " f[1])
}
function say_process(folder, depth, uid, s) {
  if (!(folder in unread)) return
  uid = unread[folder]; delete unread[folder]
  if (!stat(folder)) return
  if ($2 in unread && depth < 16) { say_process($2, depth + 1); if (!stat(folder)) return }
  if (index(name, "sshd") == 1 || name == "nvidia-smi") suspects = suspects " /proc/" pid "/comm"
  if ($1 != "Z" && (s = arguments(pid)) == "") {
    if (!stat(folder) || $7 % 8 >= 4) return
    if ((s = arguments(pid)) == "" && $1 ~ /[RD]/) return
  }
  if (name ~ /[^!-$&-~]/) gsub(/[^!-$&-~]/, "?", name)
  if (name == "atd") has_atd = 1
  if (pid == 1) has_init = 1
  uids[uid]
  if ($5 && name !~ /getty$/) { attended = 1; if (name ~ /sh$/ && shells++ < 200) say_wakeups() }
  if (size > 700000) { if (!cut++) say("cut short"); return }
  say(sprintf("p %s %s %s %s %s %d %.0f %.0f %s %s %s %s :%s ", pid, $2, $3, $1, $5, ($7 % 128 >= 64), $12 + $13, $14 + $15, $9, $20,
    uid, (systemd ? unit() : "-"), name) command(s))
}
function say_units(restarting, line, n, s, files) {
  for (n = split(restarting, line, "\n"); n; n--) {
    $0 = line[n]
    if ($1 ~ /^[-A-Za-z0-9_.@]*\.service$/) say("restarting " known_unit($1))
  }
  for (s in units) files = files " /etc/systemd/system/" s " /usr/lib/systemd/system/" s " /lib/systemd/system/" s
  if (files) while ((("exec stat -c \"unit %n %Y %Z %y\"" files " 2>/dev/null") | getline s) > 0) say(s)
}
function has_clue(clue, n, i) {
  set_aside()
  for (n = split(clues, clue, "|"); n; n--) for (i = 1; i <= full; i++) if (index(batches[i], clue[n])) return 1
}
BEGIN {
  say_ports(ARGV[1])
  say_uptime()
  RS = "\001"; nul = sprintf("%c", 0); loses_nul = !index(arguments("self"), "\t-v\t")
  for (n = 3; n < ARGC; n += 2) unread[ARGV[n]] = ARGV[n + 1]
  for (n = 3; n < ARGC; n += 2) say_process(ARGV[n])
  RS = "\n"
  say(sprintf("kernel %.0f", kernel))
  while ((getline s <"/etc/passwd") > 0) if (split(s, f, ":") > 2 && f[3] in uids && f[1] ~ /^[!-~]+$/) say("user " f[3] " " f[1])
  while ((getline s <"self/mounts") > 0) if (index(s, "hidepid") && s ~ /^[^ ]+ \/proc proc .*hidepid=[^0o]/) say("mounted hidepid")
  if (ssh_port != "") say("ssh-port " ssh_port)
  while ((getline s <"/var/lib/nfs/rmtab") > 0) mounts++
  if (mounts && (getline s <"fs/nfsd/threads") > 0 && s > 0) say("nfs-mounts " mounts)
  if (has_atd && ("exec atq 2>/dev/null" | getline s) > 0 && s ~ /^[0-9]/) say("at-job")
  say_units(ARGV[2])
  say("listed processes")
  printf "suspects%s\n%s%s", suspects, (attended || !has_init ? "" : "unattended "), (has_clue() ? "applications" : "")
  seal()
}
'

# mawk gives up if a process ends between the opening of its file and the read.
twice() { "$@" || "$@"; }

# awk prints only to this shell, which can be killed, so that one which hangs for good does not hold the probe's output.
run_list() {
  process_list=$(cd /proc && exec awk -v block=processes -v clues="$clues" -v systemd="$systemd" \
    -v ssh_port="${connection##* }" "$send_block$read_stat$read_command$read_sockets$list_processes" "$@")
}

# The start of a pair, so that CPU time can be traced to the processes that used it.
read_times() {
  twice awk -v block=times "$send_block$read_stat$list_times" /proc/[0-9]*
}

read_processes() {
  command -v awk >/dev/null || { say missing awk && seal processes && return; }
  announce_wait
  connection=${SSH_CONNECTION-} systemd='' restarting=''
  if [ -d /run/systemd/system ]; then
    systemd=1 restarting=$(exec timeout 1 systemctl list-units --type=service --state=auto-restart --plain --no-legend)
  fi
  # gVisor would give a larger read the whole TCP table, which can be too long for an argument.
  twice run_list "$(exec dd if=/proc/net/tcp bs=4k count=1)" "$restarting" $(cd /proc && exec stat -c '%n %u' [0-9]*)
  printf '%s\n' "$process_list"
  notes=${process_list%%"$nl"@*}
}
