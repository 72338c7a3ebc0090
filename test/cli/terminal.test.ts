import { stripVTControlCharacters } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import stringWidth from 'string-width';
import { Deadline } from '../../shared/model/deadline.ts';
import { systemClock } from '../../shared/model/time.ts';
import { totalsOf } from '../../shared/report/money.ts';
import { renderReply } from '../../shared/report/terminal.ts';
import { startWatchdog } from '../rig/watchdog.ts';

const now = Date.parse('2031-05-04T12:00:00Z');
const at = (minutes) => new Date(now + minutes * 60_000).toISOString();
const render = (reply, screen) =>
  renderReply({ targets: [], errors: [], ...reply }, { width: Infinity, colour: false, now, ...screen });

const view = (more) => ({
  id: 'hosts:gpu1:22',
  name: 'gpu1:22',
  scope: 'lab',
  kind: 'host',
  verdict: 'idle',
  reasons: ['CPU 0 cores, network 0 KB/s, disk 0 KB/s, no session'],
  step: 'watching',
  blockedBy: [],
  blocks: [],
  since: at(-20),
  ...more,
});

test('columns line up behind wide and combining characters', () => {
  const targets = ['訓練用', 'e\u0301cole', '🚀', 'plain'].map((name) => view({ name }));
  const rows = render({ command: 'status', targets }).split('\n').slice(1, 5);
  expect(rows.map((row) => stringWidth(row.slice(0, row.indexOf('idle'))))).toEqual([8, 8, 8, 8]);
});

test.each([120, 80, 50, 30])('at %i columns, every line fits and no word is lost', (width) => {
  const targets = [
    view({ owner: '山田', blockedBy: ['dry-run'] }),
    view({ name: 'i-0123456789abcdef0', scope: 'gpu' }),
  ];
  const text = stripVTControlCharacters(render({ command: 'scan', targets }, { width, colour: true }));
  expect(text.split('\n').filter((line) => stringWidth(line) > width)).toEqual([]);
  const words = ['i-0123456789abcdef0', '山田', 'dry-run', '20m', ...targets[0].reasons[0].split(' ')];
  expect(words.filter((word) => !text.includes(word))).toEqual([]);
});

test("users' text can neither move the cursor nor forge a line, wherever it is shown", () => {
  const hostile = fc.constantFrom('\x1b[2J', '\x1b]0;title\x07', '\r', '\nFORGED', '\u202e', '\x9b31m', 'x');
  const property = fc.property(fc.array(hostile, { minLength: 1 }), (parts) => {
    const text = `a${parts.join('')}`;
    const money = { wastedSeconds: 1, source: text, stillBills: [text] };
    const blocks = [{ code: text, message: text }];
    const target = view({
      id: text,
      name: text,
      owner: text,
      reasons: [text],
      blockedBy: [text],
      blocks,
      money,
      work: [{ program: text, user: text, since: at(-9) }],
      closes: [text],
    });
    const everything = {
      targets: [target],
      details: [text],
      store: text,
      paused: { since: at(0), by: text, reason: text },
      scopes: [{ name: text, mode: text, sweptAt: at(-60), overdue: true, breaker: text }],
      history: [{ at: at(0), event: text, name: text, by: text, blockedBy: [text], reasons: [text] }],
      dryRun: {
        from: at(0),
        wouldWarn: 1,
        wouldAct: 1,
        wouldHaveInterrupted: 1,
        regrets: 1,
        returns: [],
        interrupted: [text],
        blocked: [{ cause: text, code: text, count: 1, examples: [text] }],
        onQuietStop: { stops: 1, savedSeconds: 1, saved: { dollars: 1 }, wokeUp: 1, woke: [text] },
      },
      commonWork: { programs: [{ program: text, count: 3, examples: [text] }], line: text },
      coverage: { listed: 1, seen: 0, unseen: [{ cause: text, count: 1, examples: [text] }], failedScopes: [text] },
    };
    const findings = [{ scope: text, check: text, state: 'failed', message: text, fix: text }];
    for (const reply of [{ command: 'status' }, { command: 'explain' }, { findings, message: text }]) {
      expect(render({ ...everything, ...reply })).not.toMatch(/^FORGED|(?!\n)[\p{Cc}\p{Bidi_Control}]/mu);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test('status shows a pause, an open breaker and when each scope was swept', () => {
  const text = render({
    command: 'status',
    paused: { since: at(-5), until: at(55), by: 'nlp', reason: 'network work' },
    scopes: [
      { name: 'lab', mode: 'enforce', sweptAt: at(-3), breaker: '4 of 5 went silent' },
      { name: 'new', mode: 'dry-run' },
    ],
  });
  expect(text).toMatch(/^Paused by nlp \(network work\) at \S+ \(5m ago\).* until \S+ \(in 55m\)/);
  expect(text).toMatch(/lab +enforce +3m ago +open: 4 of 5 went silent\nnew +dry-run +never +closed/);
});

test('a price that is not known is never shown as an amount', () => {
  const priced = view({ money: { hourly: 3, perDay: 72, wastedSeconds: 0 } });
  const unpriced = view({ name: 'gpu2:22', money: { wastedSeconds: 0, whyUnknown: 'no hourlyCost' } });
  const status = (targets) => render({ command: 'status', targets, money: totalsOf(targets) });
  expect(status([priced, unpriced])).toMatch(/gpu1.* \$3\.00 .*\ngpu2.* unknown [^]*\$72\.00 a day, leaving out 1/);
  expect(status([unpriced])).toMatch(/^[^$]*burn an unknown amount[^$]*$/);
  expect(render({ command: 'explain', targets: [unpriced] })).toContain('Price: unknown (no hourlyCost)');
});

test.each([
  [{ verdict: 'busy' }, /^Nothing while it is busy/],
  [{ verdict: 'unknown' }, /never becomes idle/],
  [
    { intent: { cause: 'idle', action: 'stop', warnAt: at(40), actAt: at(55) } },
    /warning at \S+ \(in 40m\), then stop at \S+ \(in 55m\)[^]*lastcall hold hosts:gpu1:22/,
  ],
  [
    { step: 'warned', intent: { cause: 'idle', action: 'stop', warnAt: at(-20), actAt: at(-5) } },
    /warned at \S+ \(20m ago\)[^]*stop at the next sweep/,
  ],
  [
    { blockedBy: ['dry-run'], intent: { cause: 'expired', action: 'stop', warnAt: at(1), actAt: at(9) } },
    /^Nothing while it is blocked by dry-run[^]*whatever it does/,
  ],
  [{ verdict: 'hung', intent: { cause: 'hung', warnAt: at(5) } }, /can then only alert/],
  [
    { step: 'acting', trouble: 'still stopping', intent: { cause: 'idle', action: 'stop', actAt: at(-2) } },
    /until it is confirmed\.\n +still stopping/,
  ],
])('explain says what happens next for %j', (more, next) => {
  expect(render({ command: 'explain', targets: [view(more)] }).split('Next\n  ')[1]).toMatch(next);
});

describe("history's summary of dry-run", () => {
  async function historyAfter(events, args) {
    const watchdog = await startWatchdog({ scopes: [{ name: 'lab', hosts: { list: [] } }] });
    try {
      const entries = events.map((event, n) => ({
        id: `${n}`,
        at: Date.now() - 9000 + n,
        event,
        name: 'gpu1',
        reasons: [],
      }));
      await (await watchdog.installation().store()).audit(entries, Deadline.after(systemClock, 90_000));
      return await watchdog.run('history', args);
    } finally {
      await watchdog.stop();
    }
  }

  test('counts beyond the page that is shown, and names what went back to work', async () => {
    const reply = await historyAfter(['would-warn', 'would-act', 'would-have-interrupted', 'would-warn'], { limit: 1 });
    expect(reply.history).toHaveLength(1);
    expect(reply.dryRun).toMatchObject({ wouldWarn: 2, wouldAct: 1, wouldHaveInterrupted: 1, complete: true });
    expect(render(reply)).toMatch(
      /2 warnings and taken 1 action\.\nOnce, .* 1 of them within 1h\. Before you arm.*\n +gpu1: 0s later/,
    );
  });

  test.each([
    [['would-warn', 'would-act'], /None of those targets has been seen at work since/],
    [['would-warn'], /does not show whether arming is safe/],
    [['warned', 'acted'], /^(?![^]*would)/],
  ])('of %j', async (events, advice) => {
    expect(render(await historyAfter(events))).toMatch(advice);
  });
});
