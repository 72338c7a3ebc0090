import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseProcesses } from '../../shared/machines/probe/parse-processes.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { itemRow } from '../../shared/store/items.ts';
import { processOf } from '../rig/processes.ts';
import { standInWatchdog } from '../rig/stand-in.ts';
import { LONG } from '../rig/suite.ts';
import { assess, NOW } from './support.ts';

/** `a > b` is a process and its child. A step is a command line, or `[line, more]`. The first is a child of init. */
function chain(steps, shared = {}) {
  let parent = 1;
  return (typeof steps === 'string' ? steps.split(' > ') : steps).map((step) => {
    const [line, more] = typeof step === 'string' ? [step] : step;
    const [, shell, text] = /^(\w+) -c (.*)/s.exec(line) ?? [];
    const process = processOf(shell ? [shell, '-c', text] : line, { parent, ...shared, ...more });
    parent = process.pid;
    return process;
  });
}

/** A look at an uptime of `at`, by which the whole machine has used `cpu` seconds. */
function judge(processes, { at = 1000, cpu = 0, running, answers, ...context } = {}) {
  const sample = (uptimeSeconds) => ({
    bootId: 'b',
    uptimeSeconds,
    cpuSeconds: cpu,
    networkBytes: {},
    diskBytes: {},
    sessionIdleSeconds: [],
  });
  const init = processes.some(({ pid }) => pid === 1)
    ? []
    : [processOf('/sbin/init', { pid: 1, parent: 0, uid: 0, startSeconds: 0 })];
  const observation = {
    kind: 'machine',
    samples: [sample(at - 1), sample(at)],
    gpu: { gpus: [] },
    answers,
    running: { processes: [...init, ...processes], ports: [], uptimeSeconds: at, ...running },
  };
  return assess(observation, { now: NOW + at * 1000, ...context });
}

const named = (...args) => judge(...args).work.map(({ program }) => program);
const unit = (name, packaged = true) => ({ unit: { name, packaged }, uid: 0, user: 'root' });
const entry = { pid: 1, parent: 0 };

describe('work', () => {
  test.each([
    ['tmux > -bash > python3 poll.py --token=x', 'poll.py'],
    ['tmux > -bash > sudo -E ./run > ./run', 'run'],
    ['/usr/sbin/cron -f > /usr/sbin/CRON -f > sh -c backup > backup', 'backup'],
    ['containerd-shim-runc-v2 > python -u -m app.serve', 'app.serve'],
    ['slurmd > slurmstepd [12.batch] > bash /var/spool/slurm_script', 'slurm_script'],
    ['amazon-ssm-agent > sh _script.sh > sleep 60', '_script.sh'],
    ['-bash > vim notes.txt', 'vim'],
    ['-bash > sleep 7200', 'sleep'],
    ['bash steps.sh > sleep 7200', 'steps.sh'],
    ['sh -c sleep 7200 && next > sleep 7200', 'sleep'],
    ['bash builtins-only.sh', 'builtins-only.sh'],
    ['bash -c while read -t 30; do :; done', 'bash'],
    ['flock /tmp/lock next', 'flock'],
    ['python top.py', 'top.py'],
    ['python -m top', 'top'],
    ['python telegraf', 'telegraf'],
    ['python /opt/ml/code/sssd_train.py', 'sssd_train.py'],
    ['bash /usr/src/app/s6-upload.sh', 's6-upload.sh'],
    ['bash /var/lib/jenkins/workspace/monit', 'monit'],
    ['./top', 'top'],
    ['./build/bin/sar scene.tif', 'sar'],
    ['/home/ana/bin/monit', 'monit'],
    ['/opt/jobs/init', 'init'],
    ['watch ./retry.sh', 'watch'],
    ['watch -n 60 nvidia-smi && ./retry.sh', 'watch'],
    ['watch -g ls results', 'watch'],
    ['containerd-shim > watch -n 600 docker exec app ./sync.sh', 'watch'],
    ['-bash > docker run --rm trainer', 'docker'],
    ['bash submit.sh > docker logs -f trainer', 'submit.sh'],
    ['bash -c kubectl logs -f job || ./retry.sh > kubectl logs -f job', 'bash'],
    ['bash -c while true; do sleep 60; echo the rest is cut... > sleep 60', 'sleep'],
    ['-bash > falco reads.fastq', 'falco'],
    ['-bash > zed load logs.json', 'zed'],
    ['tail --pid=7 -f log', 'tail'],
    ['ssh head srun -N 2 train', 'ssh'],
    ['bash submit.sh > kubectl logs -f job/train', 'submit.sh'],
    ['bash consume.sh > tail -f queue', 'consume.sh'],
    ['bash -c vmstat 60 120; next > vmstat 60 120', 'bash'],
    ['bash -c while read l; do act; done < <(tail -f log) > tail -f log', 'bash'],
    ['telegraf > ./long-job', 'long-job'],
    ['uv run poll.py > python poll.py', 'poll.py'],
    ['uv run --with torch poll.py', 'uv'],
    ['sshd > tee upload.bin', 'tee'],
    ['/usr/bin/stunnel /etc/stunnel/db.conf', 'stunnel'],
    ['python ray start --address=head:6379', 'ray'],
  ])('%s', (steps, program) => {
    expect(judge(chain(steps)).verdict).toBe('quiet');
    expect(named(chain(steps))).toContain(program);
  });

  test('a shell that reads from a viewer', () => {
    expect(named(chain('-bash > tail -f log', { group: 7 }))).toEqual(['bash']);
  });

  test('whatever is not known', () => {
    const name = fc.stringMatching(/^[a-z]{1,8}$/).map((text) => `${text}7q`);
    const above = fc.constantFrom(
      'tmux',
      '-bash',
      'sudo x',
      'cron',
      'sshd',
      'raylet',
      'containerd-shim',
      'bash run.sh',
    );
    const isWork = (wrappers, program) => named(chain([...wrappers, `./${program}`])).includes(program);
    fc.assert(fc.property(fc.array(above, { maxLength: 4 }), name, isWork), { seed: 10 });
  });

  test('a unit that was written by hand, until it is named in background', () => {
    const service = (packaged) => chain('/usr/bin/redis-server', unit('cache.service', packaged));
    expect(named(service(true))).toEqual([]);
    expect(named(service(false))).toEqual(['redis-server']);
    expect(named(service(false), { background: ['cache.service'] })).toEqual([]);
    expect(named(service(false), { background: ['redis-*'] })).toEqual([]);
  });

  test("an R session under RStudio's packaged server", () => {
    const steps = '/usr/lib/rstudio-server/bin/rserver > /usr/lib/rstudio-server/bin/rsession';
    expect(named(chain(steps, unit('rstudio-server.service')))).toEqual(['rsession']);
  });

  test('what a packaged service or cloud-init runs for someone', () => {
    expect(named(chain('/usr/bin/gitlab-runner > make', unit('gitlab-runner.service')))).toEqual(['make']);
    expect(named(chain('python3 /usr/bin/cloud-init > sh part-001', unit('cloud-final.service')))).toEqual([
      'part-001',
    ]);
  });
});

describe('background', () => {
  test.each([
    'tmux > -bash',
    'tmux > -bash > htop',
    'tmux > -bash > sudo tail -f /var/log/syslog > tail -f /var/log/syslog',
    'tmux > -bash > watch -n 1 nvidia-smi',
    'tmux > sh -c cd logs && tail -f out > tail -f out',
    '-bash > ssh -i key -L 8888:localhost:8888 head -N',
    'containerd-shim-runc-v2 > sleep infinity',
    'containerd-shim-runc-v2 > bash entry.sh > tail -f /var/log/app.log',
    'bash entry.sh > tail -f /dev/null',
    'bash entry.sh > /usr/sbin/sshd -D',
    'sh -c while true; do sleep 30; done > sleep 30',
    '/opt/aws/amazon-cloudwatch-agent/bin/amazon-cloudwatch-agent',
    '/snap/amazon-ssm-agent/7993/amazon-ssm-agent > /snap/amazon-ssm-agent/7993/ssm-agent-worker',
    '/usr/bin/python3 -u /usr/sbin/waagent -daemon > python3 -u bin/WALinuxAgent-2.9.1.1-py3.8.egg -run-exthandlers',
    '/usr/bin/google_guest_agent',
    '/usr/bin/nvidia-persistenced',
    '/usr/bin/falco',
    '/usr/local/bin/node_exporter',
    '/opt/CrowdStrike/falcond > falcon-sensor',
    '/home/ray/lib/ray/core/src/ray/raylet/raylet > ray::IDLE',
    'python /opt/conda/bin/ray start --block > /opt/conda/lib/ray/core/src/ray/raylet/raylet',
    'python -u /opt/conda/lib/ray/autoscaler/v2/monitor.py',
    '-bash > uv run nvitop > python /home/ana/.venv/bin/nvitop',
    '/snap/oracle-cloud-agent/95/agent > /snap/oracle-cloud-agent/current/plugins/gomon/gomon',
    '/opt/td-agent/bin/ruby -Eascii-8bit:ascii-8bit /opt/td-agent/bin/fluentd --under-supervisor',
    '/usr/bin/stunnel5 /var/run/efs/stunnel-config.fs-1.mnt.20049',
    'mount-s3 --auto-unmount data /data > fusermount3 -o auto_unmount -- /data',
  ])('%s', (steps) => expect(judge(chain(steps))).toMatchObject({ verdict: 'idle', work: [] }));

  test("a container's own sleep, but not one between two steps", () => {
    expect(named(chain([['sleep 3600', entry]]))).toEqual([]);
    expect(named(chain([['sh steps.sh', entry], 'sleep 3600']))).toEqual(['steps.sh']);
  });

  test('a client of Docker, once its container is in sight', () => {
    const client = chain('bash start.sh > docker run --rm dev');
    expect(named(client)).toContain('docker');
    expect(named([...client, ...chain('containerd-shim > sleep infinity')])).toEqual([]);
  });

  test('a Slurm node with no step, unless it is allocated or cannot be asked', () => {
    const slurmd = processOf('/usr/sbin/slurmd -D', { pid: 50 });
    const verdictOf = (answer, ...others) => judge([slurmd, ...others], { answers: { 50: answer } }).verdict;
    const failed = 'unasked squeue failed\n';
    expect(['jobs 0\nend\n', 'jobs 1\nend\n', failed].map((each) => verdictOf(each))).toEqual([
      'idle',
      'busy',
      'quiet',
    ]);
    expect(verdictOf(failed, processOf(['slurmstepd: [12.0]']))).toBe('busy');
  });

  test("an agent's brief command, but not a job that has just started under anything else", () => {
    const young = ['./collect', { startSeconds: 999.9 }];
    expect(named(chain(['telegraf', young]))).toEqual([]);
    expect(named(chain(['cron', young]))).toEqual(['collect']);
  });

  test.each([
    ['raylet', 'idle'],
    ['tail -f log', 'idle'],
    ['./train', 'quiet'],
  ])('%s | tee is %s', (line, verdict) => {
    const shell = processOf('-bash');
    const pipeline = [line, 'tee out'].map((step) => processOf(step, { parent: shell.pid, group: 7 }));
    expect(judge([shell, ...pipeline]).verdict).toBe(verdict);
  });

  test.each([
    ['/home/ubuntu/skypilot-runtime/bin/python -m sky.skylet.skylet', 'jobs 0 0\nend\n'],
    ['/usr/local/bin/dstack-shim', 'end\n'],
  ])('%s, once it has said that it has no job', (line, answer) => {
    const processes = [processOf(line, { pid: 50 })];
    expect(judge(processes).verdict).toBe('quiet');
    expect(judge(processes, { answers: { 50: answer } }).verdict).toBe('idle');
  });

  test.each([
    ['pyright-langserver', 'idle'],
    ['sglang_server.py', 'quiet'],
  ])('%s under an unused VS Code is %s', (script, verdict) => {
    const host = 'node /code/out/bootstrap-fork --type=extensionHost';
    const processes = chain(['node /code/out/server-main.js', host, `python ${script}`]);
    const answers = { [processes[0].pid]: 'end\n' };
    expect(judge(processes, { answers, after: judge(processes, { answers }) }).verdict).toBe(verdict);
  });

  test('an idle verdict names what will close', () => {
    const terminal = { hasTerminal: true };
    const { closes } = judge([...chain(['tmux', ['-bash', terminal]]), ...chain('-bash > htop', terminal)]);
    expect(closes).toEqual(["tmux's sessions", '1 open shell', 'htop']);
  });

  test.each([
    ['falcon-sensor', 'idle'],
    ['./train', 'busy'],
  ])('a whole core used by %s is %s', (line, verdict) => {
    const using = (own) => [processOf(line, { pid: 50, cpu: { own, reaped: 0 } })];
    const after = judge(using(100), { cpu: 100 });
    expect(judge(using(400), { at: 1300, cpu: 400, after }).verdict).toBe(verdict);
    expect(judge(using(400), { at: 1300, cpu: 700, after }).verdict).toBe('busy');
  });
});

describe('a machine that others depend on', () => {
  const listening = (port, remoteConnections) => ({ ports: [{ port, uid: 0, remoteConnections, localUids: [] }] });
  const inUse = { verdict: 'quiet', objections: [{ code: 'in-use' }] };
  const unused = { verdict: 'idle', objections: [] };

  test.each([
    ['an NFS server', [], 2049],
    ['a Samba server', chain('/usr/sbin/smbd', unit('smbd.service')), 445],
    ['a packaged web server', chain('/usr/sbin/nginx', unit('nginx.service')), 443],
  ])('%s, while it has a client', (_, processes, port) => {
    expect(judge(processes, { running: listening(port, 1) })).toMatchObject(inUse);
    expect(judge(processes, { running: listening(port, 0) })).toMatchObject(unused);
  });

  test('an NFS server whose clients have closed their connections but not unmounted', () => {
    expect(judge([], { running: { nfsMounts: 2 } })).toMatchObject(inUse);
  });

  test('not one whose metrics are collected', () => {
    const processes = [...chain('node_exporter'), ...chain('/usr/sbin/nginx', unit('nginx.service'))];
    expect(judge(processes, { running: listening(9100, 1) })).toMatchObject(unused);
  });

  test('a NAT instance, until it has forwarded nothing for a day', () => {
    const running = { forwardedPackets: 500 };
    const after = judge([], { running });
    expect(after).toMatchObject(inUse);
    expect(judge([], { running, after, at: 80_000 })).toMatchObject(inUse);
    expect(judge([], { running, after, at: 90_000 })).toMatchObject(unused);
    expect(judge(chain('containerd-shim > sleep infinity'), { running })).toMatchObject(unused);
  });

  test.each(['slurmctld', 'kube-apiserver', 'k3s-server', 'etcd'])('a control node that runs %s', (name) => {
    expect(named(chain(`/usr/sbin/${name}`, unit(`${name}.service`)))).toEqual([name]);
  });
});

describe('a supervised program', () => {
  function after(duration, lookAt) {
    let last;
    for (let at = 1000; at <= 1000 + duration / 1000; at += 300) last = lookAt({ at, after: last });
    return last;
  }
  const supervised = (startOf) => (look) =>
    judge(chain(['python3 /usr/bin/supervisord', ['python serve.py', { startSeconds: startOf(look.at) }]]), look);

  test('that keeps crashing raises a notice after an hour', () => {
    const crashing = supervised((at) => at - 2);
    expect(after(30 * MINUTE, crashing).notice).toBeUndefined();
    expect(after(2 * HOUR, crashing).notice.message).toMatch(/^serve\.py has been started again at least 24 times/);
  });

  test('that stays up raises none', () => {
    expect(
      after(
        2 * HOUR,
        supervised((at) => Math.min(at - 2, 2000)),
      ).notice,
    ).toBeUndefined();
  });

  test('that systemd is about to start again is work', () => {
    const waiting = (look) => judge([], { ...look, running: { restartingUnits: ['serve.service'] } });
    expect(after(2 * HOUR, waiting)).toMatchObject({
      verdict: 'quiet',
      notice: { cause: 'a program keeps restarting' },
    });
  });
});

describe('a list that is not whole', () => {
  const init = 'p 1 0 1 S 0 0 0 0 0 0 0 - :init :init\n';
  const verdictOf = (...blocks) => {
    const running = parseProcesses(new Map(blocks));
    return judge([], { running }).verdict;
  };

  test.each([
    ['whole', `${init}listed ports\nlisted processes\n`, 'idle'],
    ['without its end', `${init}listed ports\n`, 'unknown'],
    ['without ports', `${init}listed processes\n`, 'unknown'],
    ['too long', `${init}cut short\nlisted ports\nlisted processes\n`, 'unknown'],
    ['garbled', `${init}p 2\nlisted ports\nlisted processes\n`, 'unknown'],
    ['given up on', `${init}listed ports\nlisted processes\n`, 'unknown', ['processes-timeout', '']],
    ['without awk', 'missing awk\n', 'unknown'],
  ])('%s', (...[, block, verdict, ...more]) => expect(verdictOf(['processes', block], ...more)).toBe(verdict));
});

test("a newline in a process's name does not hide its parent from the script", () => {
  const tools = fileURLToPath(new URL('../../shared/machines/probe/script/tools.sh', import.meta.url));
  const script = `. "$0"; printf 'a) *\\nb' >/proc/$$/comm; read_process $$ && echo "$parent"`;
  expect(Number(execFileSync('sh', ['-c', script, tools]))).toBe(process.pid);
});

test('no argument but a script or module reaches an assessment', () => {
  const SECRET = 'hunter2';
  const secret = fc.constantFrom(
    [`--token=${SECRET}`],
    ['--password', SECRET],
    [`-p${SECRET}`],
    ['-c', `login("${SECRET}")`],
    ['-lc', `TOKEN=a/${SECRET} run`],
    ['-C', `set TOKEN ${SECRET}`],
    ['-e', SECRET],
    ['-', SECRET],
    [`-Dkey=${SECRET}`, 'Main'],
    ['job.py', SECRET],
    ['-m', 'job', `https://me:${SECRET}@example.com/${SECRET}`],
    [`/${SECRET}/job.py`],
  );
  const program = fc.constantFrom(
    ...'python3 bash fish node java perl ruby Rscript curl watch ssh sudo tail'.split(' '),
  );
  const isKept = (name, args, isTitle, hasTerminal) => {
    // To a shell, the word after `-e` or `-` is its script.
    fc.pre(!name.endsWith('sh') || !['-e', '-'].includes(args[0]?.[0]));
    const line = [name, ...args.flat()];
    // A process that writes over its command line leaves one long word, and its start as the kernel's name.
    const process = processOf(isTitle ? [line.join(' ')] : line, {
      hasTerminal,
      ...(isTitle && { name: line.join(' ').slice(0, 15).replaceAll(' ', '?') }),
    });
    expect(JSON.stringify(judge([process]))).not.toContain(SECRET);
  };
  fc.assert(fc.property(program, fc.array(secret, { maxLength: 3 }), fc.boolean(), fc.boolean(), isKept), {
    seed: 10,
    numRuns: LONG ? 1000 : 300,
  });
});

test('a heartbeat stays under 4 KB beside 5,000 processes with long names', async () => {
  const word = (seed) => createHash('sha512').update(String(seed)).digest('hex');
  const supervisor = processOf('runsv');
  const processes = Array.from({ length: 5000 }, (_, n) =>
    processOf(n % 2 ? `python ${word(n)}.py` : 'telegraf', {
      parent: supervisor.pid,
      user: word(-n),
      startSeconds: 2000,
      cpu: { own: n, reaped: 0 },
    }),
  );
  const watchdog = standInWatchdog({ a: { state: 'idle' } });
  const { observe } = watchdog.provider;
  const running = { processes: [supervisor, ...processes], ports: [], uptimeSeconds: 1000 };
  watchdog.provider.observe = async (batch) =>
    new Map([...(await observe(batch))].map(([id, observation]) => [id, { ...observation, running }]));
  await watchdog.sweep();
  await watchdog.sweepFor('5m');
  const { items } = await watchdog.engine.store.items(['stand-in:a'], Deadline.after(watchdog.clock, HOUR));
  expect(items).toMatchObject([{ verdict: 'quiet', moreWork: 2494 }]);
  expect(JSON.stringify(items[0]).length).toBeLessThan(4000);
  expect(itemRow(items[0], NOW).body.length).toBeLessThan(4000);
});
