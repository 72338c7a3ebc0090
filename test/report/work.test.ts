import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseConfig } from '../../shared/config/load.ts';
import { WITNESSES } from '../../shared/machines/witnesses/registry.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { renderCsv } from '../../shared/report/csv.ts';
import { renderReply } from '../../shared/report/terminal.ts';
import { commonWorkOf } from '../../shared/report/work.ts';
import { pricedWatchdog } from './priced-fleet.ts';

const priceList = { large: 10, small: 1 };
const textOf = (watchdog, reply) => renderReply(reply, { width: Infinity, colour: false, now: watchdog.clock.now() });

test('every view names the work, and keeps its cost apart from waste', async () => {
  const instances = { a: { state: 'quiet', program: 'poll.py', type: 'large' }, b: { state: 'idle', type: 'small' } };
  const watchdog = pricedWatchdog(instances, { priceList });
  await watchdog.sweepFor('35m');
  const status = await watchdog.run('status');
  const [{ work }, idle] = status.targets;
  expect([work, idle.work]).toEqual([
    [{ program: 'poll.py', user: expect.any(String), since: expect.stringMatching(/Z$/) }],
    [],
  ]);
  expect(status.money).toMatchObject({
    perDay: { dollars: 24 },
    quietPerDay: { dollars: 240 },
    wasted: { dollars: 0.5 },
  });

  const named = `poll.py (${work[0].user}`;
  for (const reply of [status, await watchdog.run('scan')]) {
    expect(textOf(watchdog, reply).split(named)).toHaveLength(2);
    expect(textOf(watchdog, reply)).toMatch(
      /1 quiet, 1 idle[^]*burn about \$24\.00 a day\.\n(These targets have wasted .*\n)?Quiet .* \$240 a day/,
    );
  }
  const explained = textOf(watchdog, await watchdog.run('explain', { target: 'a' }));
  expect(explained).toMatch(new RegExp(`Work\\n.*\\n +poll\\.py +${work[0].user} [^]*Costs while quiet: \\$240 a day`));
  expect(renderCsv(status.targets)).toContain(`,"${named})",240,,,"a",\r\n`);
});

test("a program's name stays text in the terminal and the CSV", async () => {
  const watchdog = pricedWatchdog({ a: { state: 'quiet' } });
  await watchdog.sweep();
  const reply = await watchdog.run('explain', { target: 'a' });
  reply.targets[0].work[0].program = '=1+1\x1b[2J\n"x';
  expect(textOf(watchdog, reply)).toMatch(/^ +=1\+1 ?\[2J "x /m);
  expect(renderCsv(reply.targets)).toContain(`,"'=1+1\x1b[2J\n""x (`);
});

describe('a program that keeps many machines quiet', () => {
  const machines = (works, more) =>
    works.map((work, n) => ({
      id: `${n}`,
      name: `m${n}`,
      verdict: 'quiet',
      work: work.map((program) => ({ program })),
      ...more,
    }));
  const three = (work, more) => machines([work, work, work], more);

  test("gets a line from scan that makes them idle, and keeps the list's entries", async () => {
    const agent = () => ({ state: 'quiet', program: 'fleet-agent' });
    const instances = { a: agent(), b: agent(), c: agent(), d: { state: 'quiet', program: 'poll.py' } };
    const before = pricedWatchdog(instances, { policy: { background: ['backup-*'] } });
    const text = textOf(before, await before.run('scan'));
    expect(text).toContain('fleet-agent keeps 3 machines quiet (a, b, c).');
    const [line] = /^ +background: .*$/m.exec(text);
    const { background } = policyWith(line);
    expect(background).toEqual(['backup-*', 'fleet-agent']);

    const { targets, commonWork } = await pricedWatchdog(instances, { policy: { background } }).run('scan');
    expect([targets.map(({ verdict }) => verdict), commonWork]).toEqual([['idle', 'idle', 'idle', 'quiet'], undefined]);
  });

  const policyWith = (line) =>
    parseConfig(`policy:\n  ${line}\nscopes: [{ name: a, hosts: { list: [] } }]`, 'lastcall.yml', providerDefinitions)
      .scopes[0].settings.policy;

  test.each([
    ['two agents together', three(['one', 'other']), 'background: [one, other]'],
    ['an agent beside a shell', three(['agent', 'bash']), 'background: [agent]'],
    ['two machines', machines([['agent'], ['agent']]), undefined],
    ['the nodes of one cluster', three(['train.py'], { group: 'llm' }), undefined],
    ['busy machines', three(['agent'], { verdict: 'busy' }), undefined],
    [
      'machines with jobs of their own',
      machines([
        ['agent', 'a.py'],
        ['agent', 'b.py'],
        ['agent', 'c.py'],
      ]),
      undefined,
    ],
    ['machines with more work than is listed', three(['agent'], { moreWork: 2 }), undefined],
    ['an interpreter', three(['python3.12']), undefined],
    ['applications, which are quiet at first sight', three(WITNESSES.map(({ name }) => name)), undefined],
    ['notebooks that cannot be asked', three(['jupyter-lab', 'ipykernel_launcher']), undefined],
    ['a name that would match every program', three(['*']), undefined],
  ])('%s', (_what, targets, line) => expect(commonWorkOf(targets, [[]])?.line).toBe(line));

  test("one scope's own entries stay out of the line", () => {
    expect(commonWorkOf(three(['agent']), [['top', 'own'], ['top']]).line).toBe('background: [top, agent]');
  });

  test('whatever it is called, the line names it and nothing else', () => {
    const names = fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom('null', 'True', '007', 'a, b', 'a] #', '訓練'));
    const property = fc.property(names, (name) => {
      const common = commonWorkOf(three([name]), [[]]);
      fc.pre(common !== undefined);
      expect(policyWith(common.line).background).toEqual([name]);
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

describe('dry-run history', () => {
  const dryRun = (instances) =>
    pricedWatchdog(instances, { priceList, interval: '15m', scopes: [{ mode: 'dry-run' }] });
  const withDisks = { stop: { action: 'stop', wipesLocalDisks: true } };

  test('shows what was due and blocked, also when that began before --since', async () => {
    const watchdog = dryRun({ a: { state: 'idle', abilities: withDisks }, b: { state: 'busy', abilities: withDisks } });
    await watchdog.sweepFor('6h');
    const reply = await watchdog.run('history', { since: '1h' });
    expect(reply.dryRun).toMatchObject({
      wouldAct: 0,
      blocked: [{ cause: 'idle', code: 'local-disks', count: 1, examples: ['a'] }],
    });
    expect(textOf(watchdog, reply)).toContain('1 idle, blocked by local-disks: a');
    expect(textOf(watchdog, await watchdog.run('history'))).toMatch(/would-be-blocked +a .*blocked by local-disks; /);

    watchdog.instances.a.state = 'busy';
    await watchdog.sweepFor('2h');
    expect((await watchdog.run('history', { since: '1h' })).dryRun).toBeUndefined();
  });

  test('tells what onQuiet: stop would have saved, as enforce then does, and what woke up', async () => {
    const fleet = () => ({
      left: { state: 'quiet', type: 'large' },
      wakes: { state: 'quiet', type: 'small' },
      disks: { state: 'quiet', type: 'large', abilities: withDisks },
      kept: { state: 'quiet', type: 'large', settings: { protect: true } },
    });
    const watchdog = dryRun(fleet());
    const armed = pricedWatchdog(fleet(), { interval: '15m', policy: { onQuiet: 'stop' } });
    // First seen after 15m, due 4h later, and stopped after the 15m of the warning.
    await Promise.all([watchdog.sweepFor('255m'), armed.sweepFor('255m')]);
    expect(armed.calls()).toEqual([]);
    await Promise.all([watchdog.sweepFor('15m'), armed.sweepFor('15m')]);
    expect(armed.calls().sort()).toEqual(['stop left', 'stop wakes']);

    await watchdog.sweepFor('45m');
    watchdog.instances.wakes.state = 'busy';
    await watchdog.sweepFor('135m');
    const reply = await watchdog.run('history');
    const saved = { dollars: 3 * 10 + 1, targets: 2, unpriced: 0 };
    expect(reply.dryRun.onQuietStop).toEqual({
      stops: 2,
      savedSeconds: 4 * 3600,
      saved,
      wokeUp: 1,
      woke: ['wakes'],
      unstoppable: 1,
    });
    expect(textOf(watchdog, reply)).toMatch(
      /2 stops, saving 4h of running time and about \$31\.00.*\nIn 1 of them .*: wakes\./,
    );
    expect((await watchdog.run('history', { since: '1h' })).dryRun.onQuietStop).toMatchObject({
      saved: { dollars: 10 },
      wokeUp: 0,
    });
  });
});
