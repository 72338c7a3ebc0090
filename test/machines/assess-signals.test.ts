// Each signal of a machine at its threshold, and the words that an owner reads for it.
import { describe, expect, test } from '@jest/globals';
import { assess } from '../rig/assess.ts';
import { NOW, OFF, policyOf, targetOf } from '../policy/support.ts';

const KB = 1000;
const QUIET = 'CPU 0 cores, network 0 KB/s, disk 0 KB/s';

const sample = (seconds, { cpu = 0, network = 0, disk = 0, ...rest } = {}) => ({
  bootId: 'boot-1',
  uptimeSeconds: 1000 + seconds,
  cpuSeconds: cpu,
  networkBytes: { eth0: 1e6 + network },
  diskBytes: { sda: 1e6 + disk },
  sessionIdleSeconds: [],
  ...rest,
});
const lastLook = { life: 'boot-1', sample: sample(0) };

function look(samples, { previous, policy, target, ...observation } = {}) {
  const context = { target: targetOf(target), policy: policyOf(policy), now: NOW, previous };
  return assess(
    { kind: 'machine', samples, gpu: { gpus: [] }, running: { processes: [], ports: [] }, ...observation },
    context,
  );
}
/** First sight, with a second between the samples. */
const pair = (last, rest) => look([sample(0), sample(1, last)], rest);
/** One sample, 100 seconds after the last look. */
const later = (last, rest) => look([sample(100, last)], { previous: lastLook, ...rest });
const said = ({ verdict, cause, reasons }) => `${verdict}${cause ? ` (${cause})` : ''}: ${reasons.join('; ')}`;

describe('counters', () => {
  test.each([
    [{ cpu: 0.51 }, 'idle: CPU 0.5 cores, network 0 KB/s, disk 0 KB/s, no session'],
    [{ cpu: 0.52 }, 'busy: CPU at 0.51 cores (busy above 0.5 cores), over 1s'],
    [{ network: 104 * KB }, 'idle: CPU 0 cores, network 100 KB/s, disk 0 KB/s, no session'],
    [{ network: 105.4 * KB }, 'busy: network at 101 KB/s (busy above 100 KB/s), over 1s'],
    [{ disk: 516 * KB }, 'idle: CPU 0 cores, network 0 KB/s, disk 500 KB/s, no session'],
    [{ disk: 517 * KB }, 'busy: disk at 501 KB/s (busy above 500 KB/s), over 1s'],
  ])('%j within a pair', (work, words) => {
    expect(said(pair(work))).toBe(words);
  });

  const costly = (login, script) => ({
    ownCpuSeconds: { login, script: 99 },
    previous: { ...lastLook, marks: { scriptCpuSeconds: script } },
  });

  test.each([
    ['0.3 CPU-seconds', { cpu: 100.3 }, {}, [1, 0, 0]],
    ['64 KB of network', { network: 164 * KB }, {}, [0, 1, 0]],
    ['512 KB of disk', { disk: 612 * KB }, {}, [0, 0, 1]],
    ['twice the measured cost of a visit', { cpu: 106.3 }, costly(1, 2), [1, 0, 0]],
    ['at most 15 measured CPU-seconds', { cpu: 115.3 }, costly(50, 50), [1, 0, 0]],
    ['measured CPU time in no other signal', { network: 164.51 * KB }, costly(50, 50), [0, 1.01, 0]],
    ['nothing for a new interface', { networkBytes: { eth0: 1e6, 'ib:1': 9e9 } }, {}, [0, 0, 0]],
    ['nothing for a new disk', { diskBytes: { sda: 1e6, sdb: 9e9 } }, {}, [0, 0, 0]],
    ["a cgroup's new disk in full", { diskBytes: { sda: 1.1e6, '8:16': 612 * KB } }, {}, [0, 0, 2]],
  ])('the rates since the last look allow for %s', (_name, work, rest, rates) => {
    expect(later(work, rest).readings.map(({ value }) => value)).toEqual(rates);
  });

  test.each([
    [200.3, 201.31, 'busy: CPU at 2 cores (busy above 0.5 cores), over 1m40s'],
    [200.3, 200.3, 'busy: CPU at 2 cores (busy above 0.5 cores), over 1m40s'],
    [0, 3.01, 'busy: CPU at 3 cores (busy above 0.5 cores), over 1s'],
  ])('the busier of the stretch and the pair counts: %d then %d CPU-seconds', (first, second, words) => {
    expect(said(look([sample(100, { cpu: first }), sample(101, { cpu: second })], { previous: lastLook }))).toBe(words);
  });

  const tooFew = 'unknown (too few samples): there are not yet two samples that can be compared';
  const ours = "unknown (too few samples): CPU use since the last look may be lastcall's own";

  test.each([
    ['first sight', {}, undefined, tooFew, undefined],
    ['a new boot id', { bootId: 'boot-2' }, lastLook, tooFew, undefined],
    ['a clock that went back', { uptimeSeconds: 999 }, lastLook, tooFew, true],
    ['no time at all', { uptimeSeconds: 1000 }, lastLook, tooFew, undefined],
    ['a counter that went back', { networkBytes: { eth0: 0, eth1: 0 } }, lastLook, tooFew, true],
    ['use that the allowance could hide', { cpu: 50.1 }, lastLook, ours, undefined],
  ])('one sample asks for a pair after %s', (_name, last, previous, words, restart) => {
    const assessment = later(last, { previous });
    expect([said(assessment), assessment.wantsPair, assessment.restart]).toEqual([words, true, restart]);
  });

  test.each([
    ['a boot id that could not be read', { bootId: undefined }, lastLook],
    ['one that could not be read last time', {}, { sample: sample(0) }],
    ['use of exactly the threshold', { cpu: 50, network: 10_000 * KB }, lastLook],
  ])('one sample decides after %s', (_name, last, previous) => {
    expect(later(last, { previous })).toMatchObject({ verdict: 'idle', evidence: { life: 'boot-1' } });
  });

  test('a pair that cannot be compared is not made up for by the stretch before it', () => {
    const samples = [sample(100), sample(101, { disk: -1 })];
    expect(look(samples, { previous: lastLook })).toMatchObject({ verdict: 'unknown', wantsPair: undefined });
  });

  test.each([
    ['cpuSeconds', 'unknown (CPU unread): the CPU counters could not be read'],
    ['networkBytes', 'unknown (network unread): the network counters could not be read'],
    ['diskBytes', 'unknown (disk unread): the disk counters could not be read'],
    ['uptimeSeconds', 'unknown (clock unread): its uptime could not be read'],
    ['sessionIdleSeconds', 'unknown (sessions unread): its sessions could not be read'],
  ])('a missing %s is not zero', (missing, words) => {
    expect(said(pair({ [missing]: undefined }))).toBe(words);
    expect(later({ [missing]: undefined })).toMatchObject({ verdict: 'unknown', wantsPair: undefined });
  });

  test('a signal that cannot be read is the cause, before one that a pair would settle', () => {
    expect(look([sample(0)], { gpu: undefined })).toMatchObject({ cause: 'GPU unread', wantsPair: true });
  });

  test("a node's disks never make a pod busy, while its own CPU does", () => {
    const words = "unknown (disk unread): the pod's cgroup has no disk counters, and its node's show 984 KB/s";
    expect(said(pair({ disk: 1000 * KB }, { disksAreShared: true }))).toBe(words);
    expect(pair({ cpu: 1 }, { disksAreShared: true }).verdict).toBe('busy');
  });
});

describe('GPUs', () => {
  const gpusAt = (...percents) => ({ gpus: percents.map((percent, index) => ({ index, percent })) });

  test.each([
    [gpusAt(0, 5), 5, `idle: ${QUIET}, 2 GPUs at 5% or less, no session`],
    [gpusAt(0, 6, 1), 5, 'busy: GPU 1 at 6% (busy above 5%)'],
    [{ ...gpusAt(6), unread: 'MIG' }, 5, 'busy: GPU 0 at 6% (busy above 5%)'],
    [{ ...gpusAt(0), unread: 'MIG' }, 5, 'unknown (GPU unread): MIG'],
    [undefined, 99, 'unknown (GPU unread): the GPUs were not read'],
    [undefined, 100, `idle: ${QUIET}, no session`],
  ])('%j with gpuPercent %d', (gpu, gpuPercent, words) => {
    expect(said(pair({}, { gpu, policy: { busyAbove: { ...policyOf().busyAbove, gpuPercent } } }))).toBe(words);
  });

  test('each reading stands beside its threshold', () => {
    expect(pair({}, { gpu: gpusAt(3) }).readings).toEqual([
      { signal: 'CPU', value: 0, busyAbove: 0.5, unit: 'cores' },
      { signal: 'network', value: 0, busyAbove: 100, unit: 'KB/s' },
      { signal: 'disk', value: 0, busyAbove: 500, unit: 'KB/s' },
      { signal: 'GPU', value: 3, busyAbove: 5, unit: '%' },
    ]);
  });
});

describe('sessions', () => {
  test.each([
    [{ inputAgeSeconds: 108 }, 'busy: terminal input 1m48s ago'],
    [{ inputAgeSeconds: 109 }, `idle: ${QUIET}, no session`],
    [{ sessionIdleSeconds: [9e4, 14_399] }, 'busy: 2 sessions with no input for 3h59m, within sessionGrace (4h)'],
    [{ sessionIdleSeconds: [14_400] }, `idle: ${QUIET}, 1 session with no input for 4h, past sessionGrace (4h)`],
  ])('%j, 100s after the last look', (last, words) => {
    expect(said(later(last))).toBe(words);
  });

  test('on first sight, input counts from the start of the pair', () => {
    expect([9, 10].map((inputAgeSeconds) => pair({ inputAgeSeconds }).verdict)).toEqual(['busy', 'idle']);
  });
});

describe('the progress file', () => {
  const target = { settings: { progressFile: 'beat' } };
  const stale = 'hung: the progress file beat was touched 20m1s ago, longer than hungAfter (20m)';

  test.each([
    [{ ageSeconds: 1200 }, {}, 'busy: the progress file beat was touched 20m ago'],
    [{ ageSeconds: 1201 }, { cpu: 800 }, stale],
    [{ ageSeconds: 1201 }, { inputAgeSeconds: 2 }, 'busy: terminal input 2s ago'],
    [{ ageSeconds: -300 }, {}, 'busy: the progress file beat was touched 0s ago'],
    [{ ageSeconds: -301 }, {}, 'unknown (progress file unread): the progress file beat is dated 5m1s in the future'],
    [{ unread: 'absent' }, {}, 'unknown (progress file unread): the progress file beat could not be read: absent'],
  ])('%j beside %j', (progressFile, work, words) => {
    expect(said(later({ progressFile, ...work }, { target }))).toBe(words);
  });

  test.each([
    [101, 'busy: the progress file was touched 1m41s ago'],
    [102, `idle: ${QUIET}, no session, the progress file was touched 1m42s ago`],
  ])('touched %ds ago, with hungAfter off', (ageSeconds, words) => {
    expect(said(later({ progressFile: { ageSeconds } }, { policy: { hungAfter: OFF } }))).toBe(words);
  });
});

describe('failures', () => {
  const stalled = { kind: 'stalled', phase: 'auth' };
  const [silent, refused, unseen] = ['silent', 'refused', 'unseen'].map((kind) => ({ kind, message: 'why' }));

  test.each([
    [stalled, undefined, 'stalled', 'hung: accepted the connection, then stalled in auth'],
    [silent, undefined, 'silent', 'unknown (no answer): why; no second witness says that it is down'],
    [silent, 'impaired', 'silent', 'hung: why; impaired'],
    [refused, 'impaired', 'refused', 'unknown (connection refused): why; impaired'],
    [{ ...unseen, cause: 'wrong key' }, undefined, undefined, 'unknown (wrong key): why'],
    [undefined, undefined, undefined, 'unknown (cut-off output): the probe gave no sample'],
  ])('%j with the witness %s', (failure, witness, contact, words) => {
    const assessment = look([], { failure, witness });
    expect([assessment.contact, said(assessment)]).toEqual([contact, words]);
  });

  test('a quiet part of a probe is never idle, and a busy part outranks a stall', () => {
    expect(pair({}, { failure: stalled })).toMatchObject({ verdict: 'hung', contact: 'stalled' });
    expect(pair({ cpu: 1 }, { failure: stalled })).toMatchObject({ verdict: 'busy', contact: 'answered' });
  });
});

test("a look leaves its last counters, its script's cost and the time of the boot", () => {
  const counters = { uptimeSeconds: 1001, cpuSeconds: 0, networkBytes: { eth0: 1e6 }, diskBytes: { sda: 1e6 } };
  const { evidence, bootedAt } = pair({}, { ownCpuSeconds: { login: 1, script: 2 } });
  expect(evidence).toEqual({ life: 'boot-1', sample: counters, marks: { scriptCpuSeconds: 2 } });
  expect(bootedAt).toBe(NOW - 1_001_000);
  expect(pair({}, { target: { kind: 'pod' } }).bootedAt).toBeUndefined();
  expect(pair({ uptimeSeconds: undefined, bootId: undefined }).bootedAt).toBeUndefined();
});
