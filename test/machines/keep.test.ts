import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { keepOf, keepSignals } from '../../shared/machines/keep.ts';
import { parseProbe } from '../../shared/machines/probe/parse.ts';
import { resolvePolicy } from '../../shared/model/policy.ts';
import { formatDuration, MINUTE } from '../../shared/model/time.ts';
import { startMachines } from '../rig/machines.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { describeWith } from '../rig/suite.ts';
import { until } from '../rig/wait.ts';
import { startWatchdog } from '../rig/watchdog.ts';

const policy = resolvePolicy();
const part = (name) => readFileSync(new URL(`../../shared/machines/probe/script/${name}.sh`, import.meta.url), 'utf8');

/** The probe's own part, on a /tmp in which `setUp` has run. */
function read(setUp, { before = '', uid, shell = ['sh'] } = {}) {
  const root = scratchFolder();
  mkdirSync(join(root, 'tmp'));
  execFileSync('sh', ['-c', setUp], { cwd: join(root, 'tmp') });
  const input = `${part('tools')}${part('keep')}root=.. list_limit=60 own_proc=1\n${before}\nread_keeps; seal end; flush`;
  const options = { input, cwd: join(root, 'tmp'), env: { PATH: process.env.PATH, LC_ALL: 'C' }, uid, stdio: 'pipe' };
  if (uid) chmodSync(root, 0o755);
  return parseProbe({ stdout: execFileSync(shell[0], shell.slice(1), options).toString() }, { timeout: MINUTE });
}

/** How long it is kept from now, to the minute, and why not otherwise. */
function lengthOf(observation) {
  const keep = keepOf(observation, { policy, now: 0 });
  return keep && [formatDuration(Math.round(keep.until / MINUTE) * MINUTE), keep.note].filter(Boolean).join(': ');
}

const NONSENSE = '12h: the file holds no duration such as 3d';
const UNREAD = '12h: lastcall cannot read the file';

describe('what a keep file says', () => {
  test.each([
    ...['3d', '3D', '3 days', '72h', '"3d"', 'for 3 days, please', 'keep: 3d', '+3d', '3d # the paper', '2d 24h.'].map(
      (text) => [text, '3d'],
    ),
    ['1.5 hours', '1h30m'],
    ['1 hour and 30 minutes', '1h30m'],
    ['30d', '7d: maxKeep is 7d'],
    ['forever', '7d: maxKeep is 7d'],
    ['0s', '0s'],
    ...['8', '-3d', '1,5h', 'until Monday', '$(reboot)'].map((text) => [text, NONSENSE]),
  ])('%s is %s', (text, expected) => {
    expect(lengthOf({ keepFiles: [{ user: 'ada', touched: 0, ageSeconds: 0, text }] })).toBe(expected);
  });
});

describeWith(
  'sshd',
  'namespaces',
  'shells',
)('keep files', () => {
  test.each([
    ['touched hours ago', 'touch -d "5 hours ago" lastcall-keep', '7h'],
    ['dated in the future', 'touch -d "next year" lastcall-keep', '12h'],
    ['saved on Windows', String.raw`printf '\357\273\277# why\r\n\r\n 3d\r\n' >lastcall-keep.txt`, '3d'],
    ['with only CR', String.raw`printf '# why\r3d#x\r' >lastcall-keep`, '3d'],
    ['in UTF-16', String.raw`printf '\377\3763\0d\0\r\0\n\0' >lastcall-keep`, '3d'],
    ['of several users', 'touch lastcall-keep-a; echo 2d >"lastcall-keep b=*"; echo 1h >lastcall-keep-c', '2d'],
    [
      'of links, pipes and folders',
      'echo 3d >x; ln -s x lastcall-keep; ln -s y lastcall-keep0; mkfifo lastcall-keep1; mkdir lastcall-keep2',
      null,
    ],
    ['whose name begins like a pipe', 'mkfifo lastcall-keep; echo 3d >"lastcall-keep\nx"', null],
    ['that is huge', 'truncate -s 50G lastcall-keep', UNREAD],
    ['that holds a program', 'head -c 4000 /bin/sh >lastcall-keep', NONSENSE],
    [
      'among thousands',
      'echo 3d >lastcall-keep; touch -d yesterday lastcall-keep; seq -f lastcall-keep%g 3000 | xargs touch',
      '2d',
    ],
  ])('%s', (_name, setUp, expected) => {
    expect(lengthOf(read(setUp))).toBe(expected);
  });

  test("of another user, closed to the login, counts as touched and is that user's", () => {
    const observation = read('umask 077; echo 3d >lastcall-keep; chown 54321 lastcall-keep', { uid: 65_534 });
    expect([lengthOf(observation), observation.keepFiles[0].user]).toEqual([UNREAD, '54321']);
  });

  test('are read by BusyBox too', () => {
    const before = 'awk() { busybox awk "$@"; }; stat() { busybox stat "$@"; }';
    const setUp = String.raw`mkfifo lastcall-keep; touch lastcall-keep1; printf '\357\273\2773d\r\n' >lastcall-keep2`;
    expect(lengthOf(read(setUp, { before, shell: ['busybox', 'sh'] }))).toBe('3d');
  });

  test('start no process when there is none', () => {
    const before = `trap 'read_process $$; set -- $line; [ "\${11}" = 0 ] || exit 1' EXIT`;
    expect(lengthOf(read('touch other', { before }))).toBeNull();
    expect(() => read('touch lastcall-keep', { before })).toThrow();
  });

  test('that cannot be listed in time are not taken for none', () => {
    const observation = read('touch lastcall-keep', { before: 'list_limit=0.1; stat() { sleep 60; }' });
    expect([lengthOf(observation), keepSignals(observation, policy)]).toMatchObject([undefined, [{ state: 'unread' }]]);
  });

  test("over ssh, the warning's own line keeps the host, which is warned anew and stopped when that lapses", async () => {
    const [machine] = await startMachines(1);
    const watchdog = await startWatchdog({
      interval: '1h',
      policy: { bootGrace: '0s', keepFor: '2h' },
      ssh: { timeout: '60s', identityFile: machine.identityFile },
      scopes: [{ name: 'lab', mode: 'enforce', hosts: { list: [machine.address], stopCommand: machine.stopCommand } }],
    });
    try {
      await watchdog.sweep();
      await watchdog.sweepAfter('1h');
      machine.run(watchdog.alerts('warned')[0].targets[0].keepWith.replace('/tmp', join(machine.folder, 'tmp')));
      expect((await watchdog.sweepAfter('15m')).targets).toMatchObject([{ blockedBy: ['keep'], keptBy: 'root' }]);
      expect((await watchdog.sweepAfter('2h')).targets).toMatchObject([{ step: 'warned' }]);
      await watchdog.sweepAfter('15m');
      await until('the host to go down', () => !machine.isOn());
    } finally {
      await Promise.all([watchdog.stop(), machine.stop()]);
    }
  });
});
