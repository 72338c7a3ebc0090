# Who is logged in, and whether a job shows progress.
# shellcheck shell=sh disable=SC2015,SC2154,SC2317

# What this login cost before the script began: sshd, PAM and the shell's start-up files.
read_login() {
  own_sshd='' now_ticks='' spent=0 login_ticks=0 pid=$$
  for _ in 1 2 3 4 5; do
    read_process "$pid" || break
    spent=$((spent + ticks))
    [ "$pid" = $$ ] && now_ticks=$started login_ticks=$spent
    read_title "$pid"
    case $title in
    sshd*@notty*) own_sshd=${own_sshd:-$pid} login_ticks=$spent ;;
    sshd*'[priv]'*) login_ticks=$spent ;;
    sshd*) break ;;
    esac
    pid=$parent
  done
}

# A session is a command or shell that sshd has started. A connection that only forwards ports has none.
read_ssh_sessions() {
  connections=
  for file in $suspects; do
    pid_of "$file"
    [ "$pid" != "$own_sshd" ] && first_line "$file" && [ "$line" != nvidia-smi ] || continue
    read_title "$pid"
    case $title in *@notty* | *@pts/*) ;; *) continue ;; esac
    # Until it starts the shell, sshd's child bears its parent's title.
    read_process "$pid" && read_title "$parent"
    case $title in sshd*@notty* | sshd*@pts/*) ;; *) connections="$connections|$pid" ;; esac
  done
  [ -n "$connections" ] || return 0
  children_of "${connections#|}"
  for pid in $children; do
    read_title "$pid"
    case $title in '' | *lastcall-probe* | sshd*@notty* | sshd*@pts/*) continue ;; esac
    # A title is read a byte at a time, so another probe's is garbled if it runs its next program meanwhile.
    first_title=$title
    read_title "$pid"
    [ "$title" = "$first_title" ] && read_process "$pid" && say session "$terminal" "$started"
  done
}

# Sets `suspects` to the comm files of sshd and nvidia-smi. They are needed even when the list of processes has failed.
find_suspects() {
  case $notes in suspects*)
    suspects=${notes%"$nl"*}
    suspects=${suspects#suspects}
    return
    ;;
  esac
  suspects=$(grep -lE '^(sshd|nvidia-smi$)' /proc/[0-9]*/comm)
  [ $? -le 2 ]
}

read_sessions() {
  find_suspects && [ -n "$now_ticks" ] || return
  say ticks "$now_ticks"
  [ -e /proc/1/comm ] || say hidden processes
  read_ssh_sessions
  # A virtual machine has its consoles whether or not anyone is at one.
  case $notes in *unattended*) consoles= ;; *) consoles=1 ;; esac
  set --
  for device in /dev/pts/[0-9]* ${consoles:+"$root"/dev/tty[1-9]}; do
    [ -c "$device" ] && set -- "$@" "$device"
  done
  if [ $# -gt 0 ]; then
    times=$(stat -c 'terminal %n %X %Y %Z' "$@")
    # A terminal may have closed meanwhile; one that is still there must have been read.
    for device; do
      case $times in *" $device "*) ;; *) [ -c "$device" ] && return ;; esac
    done
    [ -z "$times" ] || say "$times${nl}now $(date +%s)"
  fi
  say listed sessions
}

read_progress() {
  # shellcheck disable=SC2088
  case $progress_file in '~/'*) progress_file=$HOME/${progress_file#??} ;; esac
  case $progress_file in /*) ;; *) progress_file=./$progress_file ;; esac
  if changed=$(stat -L -c %Y "$progress_file" 2>&1); then
    say changed "$changed" "$(date +%s)"
  else
    say unread "${changed##*: }"
  fi
  seal progress
  flush
}
