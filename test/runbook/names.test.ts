import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { messageLines } from '../../shared/alerts/message.ts';
import { renderReply } from '../../shared/report/terminal.ts';
import { pricedWatchdog } from '../report/priced-fleet.ts';
import { scratchFolder } from '../rig/scratch.ts';

const textOf = ({ clock }, reply) => renderReply(reply, { width: Infinity, colour: false, now: clock.now() });
const busy = (target) => ({ state: 'busy', target });
const node = (cluster, owner) => {
  const label = cluster.slice(0, -5);
  return busy({ label, owner, group: { id: `group:${cluster}`, name: cluster, label } });
};

test('the familiar name comes first in the warning, the tables and the history, and JSON has both', async () => {
  const watchdog = pricedWatchdog({ 'i-1': { state: 'idle', target: { label: 'trainer', team: 'vision' } } });
  const reply = await watchdog.sweepFor('65m');
  expect(reply.targets).toMatchObject([{ name: 'i-1', label: 'trainer', team: 'vision' }]);
  expect(textOf(watchdog, reply)).toMatch(/^trainer +idle .* i-1 +vision /m);
  expect(messageLines(watchdog.alerts('warned')[0]).join('\n')).toMatch(/^• trainer \(i-1, team vision\): stop at/m);
  expect((await watchdog.run('hold', { target: 'Trainer', for: '1h' })).message).toMatch(/^trainer \(i-1\) is held/);
  const history = await watchdog.run('history', { target: 'trainer' });
  expect(history.history).toMatchObject(Array(2).fill({ name: 'i-1', label: 'trainer', team: 'vision' }));
  expect(textOf(watchdog, history)).toMatch(/warned +trainer \(i-1\)/);
});

describe('a command', () => {
  const fleet = {
    'i-1': node('alice-dev-2ea4', 'alice'),
    'i-2': node('alice-dev-2ea4', 'alice'),
    'i-3': node('dev-2ea4', 'alice'),
    'i-4': node('dev-77b0', 'bob'),
    'i-5': busy({ label: 'notebook' }),
    notebook: busy({ kind: 'pod' }),
    'i-6': busy({ label: 'i-5' }),
    'i-7': busy({ label: 'evaluation-large' }),
  };
  async function hold(target) {
    const watchdog = pricedWatchdog(fleet);
    await watchdog.sweep();
    await watchdog.run('hold', { target, for: '1h' });
    return (await watchdog.run('status')).targets.flatMap(({ name, heldUntil }) => (heldUntil ? name : []));
  }

  test.each([
    ['alice-dev', ['i-1', 'i-2']],
    ['dev-77b0', ['i-4']],
    ['i-5', ['i-5']],
  ])('takes %s for %j', async (word, held) => expect(await hold(word)).toEqual(held));

  test.each([
    ['dev', /names 2 things.*group:dev-2ea4 \(alice's, in fleet\), group:dev-77b0 \(bob's, in fleet\)$/],
    ['notebook', /names 2 things.*stand-in:notebook.*stand-in:i-5/],
    ['alice-dve', /Did you mean alice-dev\?/],
    ['eval', /Did you mean evaluation-large\?/],
  ])('refuses %s, and offers what may be meant', (word, message) => expect(hold(word)).rejects.toThrow(message));
});

describe('a namesake', () => {
  const box = (state, owner) => ({ state, target: { label: 'dev', owner } });

  test.each([
    [true, []],
    [false, ['stop i-1']],
  ])('that no sweep has seen yet: %s; a forced reap leads to %j', async (isLaunched, calls) => {
    const watchdog = pricedWatchdog({ 'i-1': box('busy', 'bob'), 'i-2': { ...box('busy', 'alice'), power: 'off' } });
    await watchdog.sweep();
    if (isLaunched) watchdog.instances['i-2'].power = 'on';
    const outcome = await watchdog.run('reap', { target: 'dev', force: true }).catch((error) => error);
    expect(outcome.message).toMatch(isLaunched ? /names 2 things/ : /^dev \(i-1\)/);
    expect(watchdog.calls()).toEqual(calls);
  });

  test('that we stopped keeps reap and wake off the one that runs, which a hold still finds', async () => {
    const watchdog = pricedWatchdog({ 'i-1': box('busy', 'bob'), 'i-2': box('idle', 'alice') });
    await watchdog.sweepFor('90m');
    const both = /names 2 things.*i-1 \(bob's, in fleet\).*i-2 \(alice's, stopped, in fleet\)/;
    await expect(watchdog.run('reap', { target: 'dev', force: true, action: 'terminate' })).rejects.toThrow(both);
    await expect(watchdog.run('wake', { target: 'dev' })).rejects.toThrow(both);
    expect((await watchdog.run('hold', { target: 'dev', for: '1h' })).message).toMatch(/^dev \(i-1\) is held/);
    expect(watchdog.calls()).toEqual(['stop i-2']);
  });
});

test('a host that we stopped shows as stopped, and one that fell silent by itself as unknown', async () => {
  const stop = (host) => void Object.assign(host, { state: 'refused', standing: { state: 'ended' } });
  const watchdog = pricedWatchdog({
    ours: { state: 'idle', kind: 'host', onAct: stop },
    lost: { state: 'refused', kind: 'host' },
  });
  await watchdog.sweepFor('90m');
  const logged = [];
  watchdog.engine.log.warn = (line) => logged.push(line);
  const text = textOf(watchdog, await watchdog.sweepFor('5m'));
  expect(text).toMatch(/^ours +stopped +confirmed +stopped by lastcall \(idle\)$/m);
  expect(text).toMatch(/^lost +unknown .*refused/m);
  expect(logged).toEqual([expect.stringMatching(/^lost is unknown/)]);
  expect(textOf(watchdog, await watchdog.run('explain', { target: 'ours' }))).toMatch(
    /^ours has been stopped(?![^]*(unknown +\d|refused))/,
  );
});

test("the digest and the page add up by team at each host's own price, and names stay text", async () => {
  const idle = (team, hourlyCost) => ({ state: 'idle', settings: { hourlyCost }, target: { team, label: '=1+1' } });
  const watchdog = pricedWatchdog(
    { a: idle('<b>nlp', 2), b: idle('<b>nlp'), c: idle(undefined) },
    { interval: '6h', scopes: [{ mode: 'dry-run', hourlyCost: 1 }] },
  );
  await watchdog.sweepFor('30h');
  expect(watchdog.alerts('digest')[0].details).toEqual(
    expect.arrayContaining([
      'Team <b>nlp: 2 idle or hung, about $72.00 a day.',
      'No team: 1 idle or hung, about $24.00 a day.',
    ]),
  );
  const [html, csv] = ['page.html', 'fleet.csv'].map((name) => join(scratchFolder(), name));
  await watchdog.report({ html, csv });
  expect(readFileSync(html, 'utf8')).toContain('Waste by team');
  expect(readFileSync(html, 'utf8')).not.toContain('<b>nlp');
  expect(readFileSync(csv, 'utf8')).toContain(`"'=1+1","<b>nlp"`);
});

test('doctor warns of a teamBy that nothing has', async () => {
  const warnings = async (team) => {
    const { findings } = await pricedWatchdog({ a: busy({ team }) }, { scopes: [{ teamBy: 'taem' }] }).run('doctor');
    return findings.filter(({ check }) => check === 'teamBy').length;
  };
  expect([await warnings(undefined), await warnings('nlp')]).toEqual([1, 0]);
});
