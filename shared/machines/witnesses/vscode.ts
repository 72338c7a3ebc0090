import { z } from 'zod';
import { sumBy } from '../../model/collections.ts';
import { count } from '../probe/blocks.ts';
import { commandLine, program, runs, witness } from './witness.ts';

/** The command-line tool that Remote-SSH starts, the server itself, its launcher, and code-server. */
const SERVER =
  'code(-insiders)?(-[0-9a-f]+)? (command-shell|serve-web|tunnel)|out/server-main[.]js|code-server[^ ]*(/out/node/entry([.]js)?)?';

const PART = new RegExp(
  `${program(SERVER)}|^(ba)?sh [^ ]*/bin/code-server(-insiders)? |/out/bootstrap-fork(.js)? --type=(extensionHost|fileWatcher|ptyHost)`,
);

/** What else an extension starts, such as a debugger, a kernel or a coding agent, may be a job. */
const LANGUAGE_SERVER =
  /--(node-ipc|clientProcessId)|\/(tsserver|typingsInstaller)\.js|(language|(?<![a-z])lang)[-_]?server|lsp_server\.py|(^|\/)(rust-analyzer|gopls|clangd|cpptools(-srv)?|(pet|ruff) server)( |$)/i;

/** A window that nobody touched sent code-server 4.114 about 30 bytes a second, over two connections. */
const IDLE_BYTES_PER_SECOND = 32;

/**
 * Its own heartbeat beats for as long as a tab is open. So use is a saved file, which local history records, a window
 * that opened or closed, or more input than an untouched window sends.
 */
export const vscode = witness({
  id: 'vscode',
  name: 'VS Code',
  about:
    'Also code-server. Its windows, local history and, by `ss`, bytes received. Use is a saved file, a window opened or closed, or more input than an untouched window sends.',
  command: program(SERVER),
  clues: ['code-server', 'server-main', 'command-shell', 'serve-web', 'tunnel'],
  ask: String.raw`
    [ -r "/proc/$pid/fd" ] || give_up it belongs to another user
    # The server and its own processes, but not what runs in its terminals.
    family=$(printf %s "$process_list" | awk -v top="$pid" '
      $1 == "p" { parent[$2] = $3; if ($15 ~ /^=/ ? substr($15, 2) in own : /code-server|server-main|bootstrap-fork/) own[$2] }
      END { own[top]; for (pid in own) { up = pid; for (i = 0; i < 6 && up != top; i++) up = parent[up]; if (up == top) print "/proc/" pid "/fd" } }')
    files=$(ls -ln $family)
    sockets=$(printf '%s\n' "$files" | awk -v net="/proc/$pid/net/" '
      match($0, /socket:\[[0-9]+\]$/) { held[substr($0, RSTART + 8, RLENGTH - 9)] }
      function read(file, s, f) { while ((getline s <(net file)) > 0) { split(s, f, " "); if (f[4] == "0A" && f[10] in held) print "tcp:" f[2] } }
      END {
        read("tcp"); read("tcp6")
        while ((getline s <(net "unix")) > 0) if (split(s, f, " ") > 7 && f[6] == "03" && f[7] in held && f[8] !~ /vscode-(ipc|git)|code-server-ipc/) print "unix"
      }')
    enter=''
    [ "/proc/$pid/ns/net" -ef /proc/self/ns/net ] || enter="nsenter -t $pid -n"
    for socket in $sockets; do
      [ "$socket" != unix ] || { echo uncounted && continue; }
      port=$((0x$(echo "$socket" | sed 's/.*://')))
      echo port "$port"
      connections=$($enter ss -tinH state established "sport = :$port") || give_up ss could not list its connections
      printf '%s\n' "$connections" | sed -n 's/.* bytes_received:\([0-9]*\).*/received \1/p'
    done
    # An open log shows where its data is.
    printf '%s\n' "$files" | sed -n 's|.* -> \(/.*\)/logs/[0-9T]*/.*\.log$|\1|p' | sort -u | while read -r data; do
      stat -c %Y "/proc/$pid/root$data"/User/History/*/entries.json
    done | sort -n | sed -n '$s/^/saved /p'`,
  forms: { received: z.tuple([count]), uncounted: z.tuple([]), saved: z.tuple([count]) },
  judge({ process, answer, under }) {
    const own = [process, ...under(process)].filter(runs(PART));
    const hosts = own.filter(runs(/--type=extensionHost/));
    const languageServers = hosts.flatMap(under).filter(runs(LANGUAGE_SERVER));
    const servers = own.filter((it) => !commandLine(it).includes('--type='));
    const received = answer.received.flat();
    const unseen = answer.uncounted.length > 0 && received.length === 0;
    return {
      holding: unseen ? 'has an editor connected, whose input cannot be seen' : undefined,
      parts: [...own, ...languageServers],
      // Extensions run in these, and may be at work.
      computing: hosts,
      // A window is a child process, so one that came and went between two looks shows too.
      counters: [...hosts.map(({ pid }) => pid), ...servers.map((it) => it.reapedFaults), ...answer.saved.flat()],
      traffic: { bytes: sumBy(received, Number), idleRate: IDLE_BYTES_PER_SECOND * received.length },
      closes: "VS Code's server",
    };
  },
});
