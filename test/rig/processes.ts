// Made-up processes, for what no test host can run.
let lastPid = 100;

/** `args` may be one text, which is split at its spaces. */
export function processOf(args, rest = {}) {
  const line = typeof args === 'string' ? args.split(' ') : args;
  const pid = rest.pid ?? ++lastPid;
  return {
    pid,
    parent: 1,
    group: pid,
    name: line[0].split(' ')[0].split('/').at(-1).slice(0, 15),
    args: line,
    uid: 1000,
    user: 'ubuntu',
    state: 'S',
    hasTerminal: false,
    forked: false,
    startSeconds: 10,
    cpu: { own: 0, reaped: 0 },
    ...rest,
  };
}
