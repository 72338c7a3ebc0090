import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { assess, NOW } from './support.ts';

const sample = (uptimeSeconds, { cpu = 0, network = 0, disk = 0, ...rest } = {}) => ({
  bootId: 'first-boot',
  uptimeSeconds,
  cpuSeconds: 50 + cpu,
  networkBytes: { eth0: 1e6 + network },
  diskBytes: { sda: 1e6 + disk },
  sessionIdleSeconds: [],
  ...rest,
});
const seen = (samples, rest) => ({
  kind: 'machine',
  samples,
  gpu: { gpus: [] },
  running: { processes: [], ports: [] },
  ...rest,
});
const quietPair = (last, rest) => seen([sample(999), sample(1000, last)], rest);
const after = assess(quietPair());
const holds = (...args) => fc.assert(fc.property(...args), { seed: 20, numRuns: 300 });

describe('counters', () => {
  test('a quiet pair is idle, with every reading and only the counters as evidence', () => {
    expect(after).toEqual({
      verdict: 'idle',
      reasons: ['CPU 0 cores, network 0 KB/s, disk 0 KB/s, no session'],
      readings: [
        { signal: 'CPU', value: 0, busyAbove: 0.5, unit: 'cores' },
        { signal: 'network', value: 0, busyAbove: 100, unit: 'KB/s' },
        { signal: 'disk', value: 0, busyAbove: 500, unit: 'KB/s' },
      ],
      work: [],
      objections: [],
      contact: 'answered',
      bootedAt: NOW - 1_000_000,
      evidence: {
        life: 'first-boot',
        sample: { uptimeSeconds: 1000, cpuSeconds: 50, networkBytes: { eth0: 1e6 }, diskBytes: { sda: 1e6 } },
        marks: {},
      },
    });
  });

  test.each([
    ['a job on one core', { cpu: 300 }, 'busy'],
    ['a slow loop', { cpu: 30 }, 'idle'],
    ['heavy use of a forwarded port', { network: 40e6 }, 'busy'],
    ['light use of a forwarded port', { network: 20e6 }, 'idle'],
    ['a copy to disk', { disk: 200e6 }, 'busy'],
    ['a log', { disk: 100e6 }, 'idle'],
    ['an interface that came', { networkBytes: { eth0: 1e6, eth1: 9e12 } }, 'idle'],
    ['an interface that went', { networkBytes: {} }, 'idle'],
    ["a cgroup's first use of a disk", { diskBytes: { '8:16': 9e9 } }, 'busy'],
  ])('%s, over five minutes', (_name, work, verdict) => {
    expect(assess(seen([sample(1300, work)]), { after }).verdict).toBe(verdict);
  });

  test('work that began seconds ago vanishes in the average, and shows in the pair', () => {
    expect(assess(seen([sample(1300, { cpu: 10 })]), { after }).verdict).toBe('idle');
    expect(assess(seen([sample(1300, { cpu: 10 }), sample(1301, { cpu: 11 })]), { after }).verdict).toBe('busy');
  });

  test('our own logins are idle, and a job on one core is busy, however short the interval', () => {
    const seconds = (least, most) => fc.integer({ min: least * 100, max: most * 100 }).map((ticks) => ticks / 100);
    holds(seconds(0, 60), seconds(0.1, 1), seconds(0, 3), seconds(0, 4), (gap, pause, login, script) => {
      const earlier = assess(quietPair({}, { ownCpuSeconds: { login, script } }));
      const own = { cpu: 2 * (login + script) + 0.2, network: 30e3, disk: 200e3 };
      const verdictAt = (cores) => {
        const at = (time) => sample(1000 + time, { ...own, cpu: own.cpu + cores * time });
        return assess(seen([at(gap), at(gap + pause)], { ownCpuSeconds: { login, script } }), { after: earlier })
          .verdict;
      };
      expect([verdictAt(0), verdictAt(1)]).toEqual(['idle', 'busy']);
    });
  });

  test.each([
    ['first sight', sample(1300), undefined, undefined],
    ['a new boot id', sample(1300, { bootId: 'second-boot' }), after, undefined],
    ['a clock that went back', sample(10), after, true],
    ['a counter that went back', sample(1300, { network: -1 }), after, true],
    ['use that may be our own', sample(1000.4, { cpu: 0.4 }), after, undefined],
  ])('one sample cannot decide after %s', (_name, lone, after, restart) => {
    expect(assess(seen([lone]), { after })).toMatchObject({ verdict: 'unknown', wantsPair: true, restart });
  });

  test('an unread boot id is not taken for a reboot', () => {
    const blind = assess(seen([sample(1300, { bootId: undefined })]), { after });
    expect(blind).toMatchObject({ verdict: 'idle', restart: undefined, evidence: { life: 'first-boot' } });
  });

  test.each(['uptimeSeconds', 'cpuSeconds', 'networkBytes', 'diskBytes', 'sessionIdleSeconds'])(
    'without %s it is unknown, or busy if a GPU is',
    (missing) => {
      const samples = [sample(1300), sample(1301, { [missing]: undefined })];
      expect(assess(seen(samples), { after })).toMatchObject({ verdict: 'unknown', wantsPair: undefined });
      expect(assess(seen(samples, { gpu: { gpus: [{ index: 0, percent: 6 }] } })).verdict).toBe('busy');
    },
  );

  test("a node's disks can show that a pod is quiet, never that it is busy", () => {
    expect(assess(quietPair({}, { disksAreShared: true })).verdict).toBe('idle');
    expect(assess(quietPair({ disk: 9e6 }, { disksAreShared: true })).verdict).toBe('unknown');
  });

  test('whatever the numbers, the assessment survives being stored as JSON', () => {
    const number = fc.option(fc.nat(), { nil: undefined });
    const any = fc
      .record({ uptimeSeconds: number, cpuSeconds: number, inputAgeSeconds: number })
      .map((parts) => sample(0, parts));
    holds(fc.array(any, { maxLength: 2 }), (samples) => {
      expect(JSON.stringify(assess(seen(samples), { after }))).not.toMatch(/null|NaN|Infinity|undefined/);
    });
  });
});

describe('other signals', () => {
  test('an unread GPU is unknown, unless gpuPercent is 100', () => {
    const mig = quietPair({}, { gpu: { gpus: [], unread: 'MIG' } });
    expect(assess(mig)).toMatchObject({ verdict: 'unknown', cause: 'GPU unread', reasons: ['MIG'] });
    expect(assess(mig, { busyAbove: { gpuPercent: 100 } }).verdict).toBe('idle');
  });

  test.each([
    [305, 'busy'],
    [320, 'idle'],
  ])('input %d s ago, five minutes after the last look, is %s', (age, verdict) => {
    const typed = sample(1300, { sessionIdleSeconds: [age], inputAgeSeconds: age });
    expect(assess(seen([typed]), { after, sessionGrace: 0 }).verdict).toBe(verdict);
  });

  test.each([
    ['fresh', { ageSeconds: 1200 }, {}, 'busy'],
    ['stale', { ageSeconds: 1201 }, {}, 'hung'],
    ['stale while the CPU spins', { ageSeconds: 1201 }, { cpu: 8 }, 'hung'],
    ['stale while someone types', { ageSeconds: 1201 }, { inputAgeSeconds: 2 }, 'busy'],
    ['a little ahead', { ageSeconds: -20 }, {}, 'busy'],
    ['dated next year', { ageSeconds: -3e7 }, {}, 'unknown'],
    ['missing', { unread: 'No such file' }, {}, 'unknown'],
    ['missing while the CPU works', { unread: 'No such file' }, { cpu: 8 }, 'busy'],
  ])('a progress file that is %s', (_name, progressFile, work, verdict) => {
    expect(assess(quietPair({ progressFile, ...work })).verdict).toBe(verdict);
  });

  test.each([
    [200, 'busy'],
    [9000, 'idle'],
  ])('with hungAfter off, a file touched %d s ago is %s', (ageSeconds, verdict) => {
    expect(assess(seen([sample(1300, { progressFile: { ageSeconds } })]), { after, hungAfter: Infinity }).verdict).toBe(
      verdict,
    );
  });
});

describe('failures', () => {
  const witness = 'its status check is impaired';
  test.each([
    [{ kind: 'stalled', phase: 'banner' }, 'hung', 'hung', 'stalled'],
    [{ kind: 'silent', message: 'no answer' }, 'unknown', 'hung', 'silent'],
    [{ kind: 'refused', message: 'refused' }, 'unknown', 'unknown', 'refused'],
    [{ kind: 'unseen', cause: 'wrong key', message: 'wrong key' }, 'unknown', 'unknown', undefined],
  ])('%j is %s alone, and %s with a witness', (failure, alone, seconded, contact) => {
    const assessment = assess(seen([], { failure }), { after });
    expect([assessment.verdict, assessment.contact, assessment.evidence]).toEqual([alone, contact, undefined]);
    expect(assess(seen([], { failure, witness }))).toMatchObject({
      verdict: seconded,
      reasons: expect.arrayContaining([witness]),
    });
  });

  test('work in the part that arrived outranks a stall', () => {
    const failure = { kind: 'stalled', phase: 'output' };
    expect(assess(quietPair({}, { failure }))).toMatchObject({ verdict: 'hung', contact: 'stalled' });
    expect(assess(quietPair({ cpu: 1 }, { failure }))).toMatchObject({ verdict: 'busy', contact: 'answered' });
  });

  test('a witness alone does not make a host that answers hung', () => {
    expect(assess(quietPair({}, { witness })).verdict).toBe('idle');
  });
});
