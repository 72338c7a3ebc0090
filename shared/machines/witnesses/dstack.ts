import { z } from 'zod';
import { word } from '../probe/blocks.ts';
import { commandLine, program, runs, witness } from './witness.ts';

const RUNNER = program('dstack-runner');

/** The shim knows of a job before there is any runner, while its image is pulled. */
export const dstackShim = witness({
  id: 'dstack',
  name: 'dstack',
  about: "The shim's tasks. A job is use from its image pull on.",
  command: program('dstack-shim'),
  clues: ['dstack-shim'],
  ask: `
    locate "$(option --shim-http-port)" 10998
    get /api/tasks
    # Older shims list only the ids.
    for task in $(printf %s "$reply" | grep -oE '"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"' | tr -d '"'); do
      get "/api/tasks/$task"
      objects task status
    done`,
  forms: { task: z.tuple([word]) },
  judge({ answer, running }) {
    const unfinished = answer.task.flat().filter((status) => status !== 'terminated');
    const runners = running.processes.filter(runs(new RegExp(RUNNER)));
    // A runner that can be seen speaks for its own job.
    const starting = unfinished.length > runners.length || unfinished.some((status) => status !== 'running');
    return { doing: starting ? 'is starting or running a job' : undefined };
  },
});

/** Not asked, since reading a runner's log lets it exit. A dev environment is a job that ends in `tail -f /dev/null`. */
export const dstackRunner = witness({
  id: 'runner',
  name: 'dstack',
  about: 'What runs under the runner. A dev environment is judged by what runs in it.',
  command: RUNNER,
  forms: {},
  judge({ process, under }) {
    const family = under(process);
    const shell = family.filter(({ parent, name }) => parent === process.pid && name !== 'sshd');
    const own = [process, ...shell].map(({ pid }) => pid);
    const keepAlive = family.find((it) => own.includes(it.parent) && commandLine(it) === 'tail -f /dev/null');
    if (!keepAlive) return { doing: 'is running a job' };
    const parts = [keepAlive, ...shell.filter(({ pid }) => pid === keepAlive.parent)];
    return { parts, closes: 'a dstack dev environment' };
  },
});
