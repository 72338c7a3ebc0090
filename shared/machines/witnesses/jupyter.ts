import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { count, word } from '../probe/blocks.ts';
import { commandLine, program, witness } from './witness.ts';

const LANGUAGE_SERVER = new RegExp(program('pylsp|pyls|[a-z-]+-lang(uage-)?server'));

/**
 * An open tab polls the server, which moves the server's own idle clock for ever. So use is read from the kernels, and
 * from the count of requests that change something, such as the saves made while someone edits.
 */
export const jupyter = witness({
  id: 'jupyter',
  name: 'Jupyter',
  about:
    '`/api/kernels` and `/metrics`, with its own token, also under JupyterHub. Use is a running cell, or a cell run or file saved since the last check.',
  command: program(
    'jupyter[- ](lab|notebook|server|nbclassic|labhub)|jupyterhub[-.]singleuser|jupyterlab|jupyter_server|notebook',
  ),
  clues: ['jupyter', 'notebook'],
  ask: String.raw`
    folder=$(variable JUPYTER_RUNTIME_DIR)
    if [ -z "$folder" ]; then
      data=$(variable XDG_DATA_HOME) folder=$(variable JUPYTER_DATA_DIR)
      [ -n "$data" ] || data=$(variable HOME)/.local/share
      [ -n "$folder" ] || folder=$data/jupyter
      folder=$folder/runtime
    fi
    # In a container it knows itself by another pid.
    inner=$(awk '/^(Pid|NSpid):/ { pid = $NF } END { print pid }' "/proc/$pid/status")
    folder=/proc/$pid/root/$folder
    info=$(own_file "$folder/jpserver-$inner.json" || own_file "$folder/nbserver-$inner.json") ||
      give_up this login cannot read its token
    field() { printf '%s\n' "$info" | sed -n "s/^ *\"$1\": \"\{0,1\}\([^\"]*[^\",]\)\"\{0,1\},\{0,1\}$/\1/p"; }
    base=$(field base_url) token=$(variable JUPYTERHUB_API_TOKEN)
    [ -n "$token" ] || token=$(field token)
    case $base$token in *[!!-~]* | *\\*) give_up its address or token is malformed ;; esac
    case $base in /*[?#]* | [!/]* | '') give_up its address or token is malformed ;; esac
    [ -z "$token" ] || header="Authorization: token $token\r\n"
    [ "$(field secure)" != true ] || tls=1
    locate "$(field port)" 8888
    get "$base"'api/kernels?no_track_activity=1'
    objects kernel id execution_state last_activity connections
    get "$base"metrics
    # Under JupyterHub the series has another name, and its status comes first.
    counter='(http|jupyterhub)_request_duration_seconds_count'
    total requests "$counter"
    total changes "$counter"'[{](code="2..",)?handler=.*(Contents|Checkpoints|Session|Terminal)[A-Za-z]*Handler",method="(PUT|POST|PATCH|DELETE)"(,status_code="2..")?[}]'
    total shared "$counter"'[{].*DocSessionHandler.*'
    # Servers before 2.15 call a busy kernel idle once a browser reconnects. A resting ipykernel waits in its event loop.
    for child in $(printf %s "$process_list" | awk -v pid="$pid" '$3 == pid && /ipykernel/ { print $2 }'); do
      first_line "/proc/$child/wchan"
      case $line in '' | 0 | *ep_poll* | *epoll*) ;; *) echo blocked "$child" ;; esac
    done`,
  forms: {
    kernel: z.tuple([word, word, word, word]),
    requests: z.tuple([count]),
    changes: z.tuple([count]),
    shared: z.tuple([count]),
    blocked: z.tuple([count]),
  },
  used: 'ran a cell or saved a file',
  judge({ process, answer, under }) {
    const kernels = answer.kernel.map(([id, state, lastActivity, tabs]) => ({ id, state, lastActivity, tabs }));
    const children = under(process);
    // What a kernel forks has its command line too, and is a job.
    const ofKernel = children.filter((child) =>
      kernels.some(({ id }) => commandLine(child).includes(`kernel-${id}.json`)),
    );
    const computing = ofKernel.filter(({ forked }) => !forked);
    const parts = children.filter((child) => LANGUAGE_SERVER.test(commandLine(child)) && child.parent === process.pid);
    if (kernels.some(({ state }) => state === 'busy')) return { doing: 'is running a cell', parts, computing };
    if (answer.requests.length === 0) return undefined;
    const unseenEdits = answer.shared.length > 0 && kernels.some(({ tabs }) => tabs !== '0');
    return {
      holding:
        (answer.blocked.length > 0 && 'has a kernel that may be running a cell') ||
        (unseenEdits && 'has a shared notebook open, whose edits cannot be seen') ||
        undefined,
      parts,
      computing,
      counters: [...answer.changes.flat(), ...kernels.map(({ id, lastActivity }) => id + lastActivity).sort()],
      closes: kernels.length > 0 ? `Jupyter, with the variables of ${counted(kernels.length, 'kernel')}` : 'Jupyter',
    };
  },
});
