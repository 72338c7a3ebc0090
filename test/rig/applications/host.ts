// Runs an application among a test host's processes, in the empty network namespace of its logins.
import { execFile, spawn } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { shellWord } from '../../../shared/model/text.ts';
import { toolHome } from '../tools.js';
import { until } from '../wait.ts';

export const python = join(toolHome('jupyter'), 'bin/python');

export const source = (name) => readFileSync(new URL(name, import.meta.url), 'utf8');

/** `tool` comes first on the PATH. Everything that is started ends with the host. */
export function applicationOn(machine, name, { tool = 'jupyter', env = {} } = {}) {
  const folder = join(machine.folder, name);
  const path = (file) => join(folder, file);
  mkdirSync(folder, { recursive: true });
  const variables = { PATH: `${toolHome(tool)}/bin:/usr/bin:/usr/sbin:/bin`, HOME: folder, LANG: 'C.UTF-8', ...env };
  const assignments = Object.entries(variables).map((pair) => pair.join('='));
  const prefix = ['nsenter', `--net=${machine.folder}/net`, 'env', '-i', ...assignments].map(shellWord).join(' ');
  const inside = (script) => `cd ${shellWord(folder)} && exec ${prefix} sh -c ${shellWord(script)}`;
  machine.run(inside('ip link set lo up'));

  const application = {
    folder,
    path,
    log: () => readFileSync(path('log'), 'utf8'),
    write(file, text) {
      mkdirSync(dirname(path(file)), { recursive: true });
      writeFileSync(path(file), text, { mode: 0o755 });
      return path(file);
    },
    /** Python under the name of a compiled program, for a stand-in. */
    binary(file) {
      symlinkSync(python, path(file));
      return path(file);
    },
    async run(script) {
      const [program, ...args] = machine.inside(inside(script));
      return (await promisify(execFile)(program, args)).stdout;
    },
    start: (command) => machine.run(inside(`setsid -f ${command} </dev/null >>log 2>&1`)),
    /** A client that shares only the host's network. It ends with the host, or when the function given back is called. */
    startOutside(command) {
      const net = `--net=/proc/${machine.pids()[1]}/root${machine.folder}/net`;
      const client = spawn('nsenter', [net, 'env', '-i', ...assignments, 'sh', '-c', `exec ${command}`], {
        cwd: folder,
        stdio: 'ignore',
      });
      const end = () => client.kill('SIGKILL');
      const { stop } = machine;
      machine.stop = () => (end(), stop());
      return end;
    },
    /** `url` has no scheme. */
    request: (url, flags = '') => application.run(`curl -fsSg --max-time 60 ${flags} ${shellWord(`http://${url}`)}`),
    answers: (url, flags) => until(`${name} to answer`, () => application.request(url, flags).then(() => true)),
    shows: (pattern) => until(`a process like ${pattern}`, () => pattern.test(machine.run('ps -A -ww -o args='))),
  };
  return application;
}
