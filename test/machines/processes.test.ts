import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { probeScript } from '../../shared/machines/probe/script.ts';
import { describeWith } from '../rig/suite.ts';
import { toolHome } from '../rig/tools.js';
import { until } from '../rig/wait.ts';
import { assess, connect, look, onMachine, processesOf, startInside, write } from './support.ts';

const programs = ({ work }) => work.map(({ program }) => program).sort();

/** Runs a script of this name from the host's home, until it shows the wanted process. */
async function start(machine, name, text, wanted) {
  writeFileSync(join(machine.home, name), text);
  startInside(machine, `cd ${machine.home}; exec bash ${name}`);
  await until(`${name} to start`, () => wanted.test(processesOf(machine)));
}

// Each takes a name, and a command line, that tries to pass for the probe's own output.
const HOSTILE = String.raw`
mkfifo never
for name in $'x\n@end 0\n' 'a) Z 1 1 (b' $'\n1/uid 7' $'\xff%0A\t"<b>' $'\nlisted ports'; do
  (exec -a "$name"$'\n@lastcall processes\nlisted processes\n@end 17\n1/cmdline:job\n' bash -c '
    printf %s "$1" >/proc/self/comm; echo >>named; read -r <>never' _ "$name" --token=hunter2) &
done
until [ "$(wc -l <named)" = 5 ]; do sleep 0.05; done
exec sleep infinity
`;

test('no awk program has a variable before a bracket, which BusyBox before 1.34 takes for a call', () => {
  const { body } = probeScript({ pair: true, timeout: 60_000 });
  const awk = [...body.matchAll(/(?:^\w+=|awk [^'\n]*)'([^']*)'/gm)].map(([, text]) => text).join('\n');
  expect(awk).toContain('function encode(');
  const code = awk.replace(/"(\\.|[^"\\\n])*"|~ \/(\\.|[^/\\\n])*\//g, '""');
  expect(code.match(/\b(?!(if|for|while|return|printf?|in)\b)[a-z_]+ +\(.*/g)).toBeNull();
});

describeWith(
  'sshd',
  'namespaces',
  'shells',
  'gawk',
)('processes, on a real host', () => {
  test.concurrent(
    "another user's sleeping job is seen without root, and is unread under hidepid",
    onMachine(
      async (machine) => {
        const empty = await look(machine);
        expect(empty).toMatchObject({ verdict: 'idle', work: [] });
        await start(machine, 'steps.sh', 'sleep 7200 && echo next', /sleep 7200/);
        expect(await look(machine, { after: empty })).toMatchObject({
          verdict: 'quiet',
          work: [{ program: 'steps.sh', user: 'root' }],
        });
        for (const level of [1, 2]) {
          machine.run(`mount -o remount,hidepid=${level} /proc`);
          const { verdict, reasons } = await look(machine, { sessionGrace: 0 });
          expect([verdict, reasons.join()]).toEqual(['unknown', expect.stringContaining('hidepid')]);
        }
      },
      { unprivileged: true },
    ),
  );

  test.concurrent(
    'a job that is queued with at is work, by a stand-in for atd and atq',
    onMachine(async (machine) => {
      const daemon = 'mkfifo never; exec -a atd bash -c "printf atd >/proc/self/comm; >named; read <>never"';
      await start(machine, 'daemon.sh', daemon, /atd/);
      await until('its name', () => existsSync(join(machine.home, 'named')));
      machine.program('atq', '#!/bin/sh');
      expect((await look(machine)).verdict).toBe('idle');
      machine.program('atq', '#!/bin/sh\necho "3 Thu Jan  1 02:00:00 2026 a ana"');
      expect(await look(machine)).toMatchObject({
        verdict: 'quiet',
        reasons: ['a job is queued with at', expect.any(String)],
      });
    }),
  );

  test.concurrent(
    'jobs that look like viewers are work',
    onMachine(async (machine) => {
      writeFileSync(join(machine.home, 'log'), '');
      await start(machine, 'top', 'mkfifo never; while :; do read -t 30 <>never; done', /bash top/);
      await start(machine, 'consume.sh', 'while read -r job; do $job; done < <(tail -f log)', /tail -f log/);
      await start(machine, 'pipe.sh', 'tail -F log | awk 1', /awk 1/);
      expect(programs(await look(machine))).toEqual(['awk', 'consume.sh', 'pipe.sh', 'top']);
    }),
  );

  test.concurrent(
    'a loop of builtins that was typed at a prompt is work, and the prompt itself is not',
    onMachine(async (machine) => {
      const person = connect(machine, ['-tt'], 'PS1=ready exec bash --norc');
      await until('the prompt', () => person.screen().includes('ready'));
      const twoLooks = async () => {
        machine.run('touch -d "5 hours ago" /dev/pts/0');
        return look(machine, { after: await look(machine) });
      };
      expect(await twoLooks()).toMatchObject({ verdict: 'idle', closes: ['1 open shell'] });
      person.type('exec 3<> <(:); >typed; while :; do read -t 0.05 -u 3; done\n');
      await until('the loop', () => existsSync(join(machine.home, 'typed')));
      expect(await twoLooks()).toMatchObject({ verdict: 'quiet', work: [{ program: 'bash' }] });

      // The earlier look may catch it awake.
      const { observation } = await look(machine);
      for (const process of observation.running.processes) if (process.hasTerminal) process.state = 'R';
      const next = await look(machine, { after: assess(observation) });
      expect(next).toMatchObject({ verdict: 'quiet', work: [{ program: 'bash' }] });
    }),
  );

  test.concurrent(
    'no name corrupts a reading or lets an argument out, with any awk',
    onMachine(async (machine) => {
      await start(machine, 'hostile.sh', HOSTILE, /sleep infinity/);
      // original-awk loses what follows a NUL, as mawk did before 1.3.4.
      for (const awk of ['mawk', `${toolHome('gawk')}/bin/gawk`, 'original-awk', 'busybox awk']) {
        machine.program('awk', `#!/bin/sh\nexec ${awk} "$@"`);
        if (awk.startsWith('busybox')) machine.program('stat', '#!/bin/sh\nexec busybox stat "$@"');
        const { observation, ...assessment } = await look(machine);
        const { processes, unread } = observation.running;
        const parent = processes.find(({ args }) => args.join() === 'sleep,infinity');
        expect(unread).toBeUndefined();
        expect(processes.filter((process) => process.parent === parent.pid && process.state === 'S')).toHaveLength(5);
        expect(processes.find(({ pid }) => pid === 1)).toMatchObject({
          uid: 0,
          args: expect.not.arrayContaining(['job']),
        });
        expect(assessment.verdict).toBe('quiet');
        expect(programs(assessment).join(' ')).toMatch(/^[\w ?]+$/);
        expect(JSON.stringify(assessment)).not.toContain('hunter2');
      }
    }),
  );

  test.concurrent(
    'a job whose command line is empty is work, by its short name',
    onMachine(async (machine) => {
      await start(machine, 'job.sh', 'echo $$ >pid; >empty; exec sleep 7200', /sleep 7200/);
      machine.run(`cd ${machine.home} && mount -n --bind empty /proc/$(cat pid)/cmdline`);
      expect(await look(machine)).toMatchObject({ verdict: 'quiet', work: [{ program: 'sleep' }] });
    }),
  );

  test.concurrent(
    'a process is left out while it starts a program, and is read after its parent',
    onMachine(async (machine) => {
      const job = (pid, parent, state) =>
        `${pid} (job) ${state} ${parent} ${pid} 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 0 0 0 0`;
      write(machine, {
        'proc/100/stat': job(100, 99, 'S'),
        'proc/100/cmdline': 'child',
        'proc/99/stat': job(99, 1, 'S'),
        'proc/99/cmdline': 'parent',
        'proc/7/stat': job(7, 1, 'R'),
        'proc/8/stat': job(8, 1, 'S'),
        'proc/self/cmdline': 'awk\0-v\0',
      });
      machine.program('stat', "#!/bin/sh\nprintf '%s 0\\n' 100 7 8 99");
      machine.program('awk', `#!/bin/sh\ncd ${machine.folder}/proc && exec mawk "$@"`);
      const { processes } = (await look(machine, { pair: false })).observation.running;
      expect(processes.map(({ pid }) => pid)).toEqual([99, 100, 8]);
    }),
  );

  test.concurrent(
    'a crowded machine, by stand-ins for its files, loses no kernel time, process or connection',
    onMachine(async (machine) => {
      // One read gives all of this table, as in gVisor. To gawk, its two addresses are both the number infinity.
      const row = (n, peer, state) => `${n}: 05E14064:0801 ${peer} ${state} 0:0 0:0 0 0 0 1`.padEnd(149);
      const clients = Array.from({ length: 1000 }, (_, n) => row(n + 1, '06E14064:9000', '01'));
      write(machine, {
        tcp: [row(0, '00000000:0000', '0A'), ...clients].join('\n'),
        'thread/stat': '2 (kworker) I 0 0 0 0 -1 2097152 0 0 0 0 0 700 0 0 20 0 1 0 0 0 0 0',
      });
      const awk = String.raw`#!/bin/sh
        case $2 in block=times) exec mawk "$@" $(yes /proc/1 | head -n 6000) ${machine.folder}/thread ;; esac
        for arg; do shift; case $arg in *net/tcp*) arg=$(printf %s "$arg" | sed 's|"net/tcp"|"${machine.folder}/tcp"|') ;; esac; set -- "$@" "$arg"; done
        exec ${toolHome('gawk')}/bin/gawk "$@"`;
      machine.program('awk', awk);
      machine.program('dd', `#!/bin/sh\nshift\nexec /bin/dd if=${machine.folder}/tcp "$@"`);
      expect((await look(machine)).observation.running).toMatchObject({
        unread: undefined,
        earlierKernelCpuSeconds: 7,
        ports: expect.arrayContaining([expect.objectContaining({ port: 2049, remoteConnections: 1000 })]),
      });
    }),
  );

  test.concurrent(
    'a read of the processes that hangs costs only them, and leaves nothing behind',
    onMachine(async (machine) => {
      machine.run(`mkfifo ${machine.home}/never && mount -n --bind ${machine.home}/never /proc/1/cmdline`);
      const { observation, verdict } = await look(machine, { pair: false, waits: { list_limit: 0.3 } });
      expect([verdict, observation.failure]).toEqual(['unknown', undefined]);
      expect(observation).toMatchObject({
        running: { unread: 'reading them took too long' },
        samples: [{ sessionIdleSeconds: [] }],
      });
      expect(machine.run('cat /proc/[0-9]*/comm')).not.toContain('awk');
    }),
  );

  test.concurrent(
    "a slow GPU is not held to the list's limit",
    onMachine(async (machine) => {
      machine.nvidiaSmi({ output: '0, 0, 1\n', script: 'while pgrep -xf "sleep 17" >/dev/null; do sleep 0.05; done' });
      expect((await look(machine, { waits: { list_limit: 17 } })).verdict).toBe('idle');
    }),
  );

  test.concurrent(
    'an awk that gives up, as mawk does when a process ends under its read, is run once more',
    onMachine(async (machine) => {
      const failing = (times) =>
        `#!/bin/sh\necho >>~/runs\n[ $(wc -l <~/runs) -gt ${times} ] || exit 2\nexec mawk "$@"`;
      machine.program('awk', failing(2));
      expect((await look(machine, { pair: false })).observation.running).toBeUndefined();
      machine.program('awk', failing(3));
      expect((await look(machine, { pair: false })).observation.running).toMatchObject({ unread: undefined });
    }),
  );

  // The first has its connections in the kernel's table for IPv6, and its clients theirs in the one for IPv4.
  test.concurrent.each(['::', '0.0.0.0'])("a file server's client counts if it is on another machine, at %s", (host) =>
    onMachine(async (machine) => {
      const inNetwork = `nsenter --net=${machine.folder}/net`;
      machine.run(`${inNetwork} sh -c 'ip link set lo up; for n in 1 2 3; do ip addr add 192.0.2.$n dev lo; done'`);
      const program = join(machine.home, 'files.cjs');
      writeFileSync(
        program,
        `const net = require('net'), localAddress = process.argv[2];
        const ready = () => (process.title = 'files ' + localAddress);
        const connect = (left) => net.connect({ host: '192.0.2.1', port: 2049, localAddress }, left ? () => connect(left - 1) : ready);
        if (localAddress) connect(localAddress === '192.0.2.3' ? 59 : 0);
        else net.createServer().listen(2049, '${host}', ready);`,
      );
      const lookWith = async (address) => {
        startInside(machine, `exec ${inNetwork} ${process.execPath} ${program} ${address}`);
        await until('its socket', () => processesOf(machine).includes(`files ${address || 'undefined'}`));
        return look(machine, { background: ['files', 'node'] });
      };
      await lookWith('');
      expect((await lookWith('192.0.2.1')).verdict).toBe('idle');
      expect(await lookWith('192.0.2.2')).toMatchObject({
        verdict: 'quiet',
        reasons: ['port 2049 (NFS) has 1 connection from other machines', expect.any(String)],
        objections: [{ code: 'in-use' }],
      });
      // More rows than the kernel gives in one read.
      expect((await lookWith('192.0.2.3')).reasons[0]).toContain('has 61 connections');
    })(),
  );
});
