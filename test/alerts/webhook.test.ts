import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { createAlerts } from '../../shared/alerts/alerts.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { DAY, MINUTE, SECOND } from '../../shared/model/time.ts';
import { createSecrets } from '../../shared/transport/secrets.ts';
import { createMemoryStore } from '../rig/memory-store.ts';
import { freePort } from '../rig/ports.ts';
import { until } from '../rig/wait.ts';
import { fleet, hastyClock, plenty, recordingLog, target, warning } from './examples.ts';

const DELIVERED = { delivered: true, undelivered: [], errors: [] };
const HANG = 'hang';
const RESET = 'reset';

let requests, answers, clock, log;

/** A path's answers are used in turn, and its last one from then on. */
const server = createServer(async (request, response) => {
  const hook = request.url.split('/')[1];
  const { method, headers } = request;
  requests.push({ hook, at: clock.now(), method, headers, body: await json(request).catch(() => undefined) });
  const queue = answers[hook] ?? [200];
  const answer = queue.length > 1 ? queue.shift() : queue[0];
  if (answer === RESET) request.socket.destroy();
  else if (answer !== HANG) response.writeHead(...[answer].flat()).end(request.url);
});

const url = (hook) => `http://127.0.0.1:${server.address().port}/${hook}/s3cret`;
const alertsTo = (settings, store) => createAlerts(settings, { log, secrets: createSecrets(), store });
const send = (settings, alert = warning()) => alertsTo(settings).send(alert, plenty(clock));
const namesAt = (hook) =>
  requests.filter((request) => request.hook === hook).map(({ body }) => body.event.targets.map(({ name }) => name));

beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());
beforeEach(() => {
  [requests, answers, clock, log] = [[], {}, hastyClock(), recordingLog()];
});

test('with no sink, the log is the sink', async () => {
  expect(await send({})).toEqual(DELIVERED);
  expect(log.lines).toMatchObject([{ level: 'warn', event: { kind: 'warned', targets: [{ name: 'i-0abc' }] } }]);
});

test('a webhook gets the text and the event, and the log has it too', async () => {
  expect(await send({ webhook: url('a').replace('//', '//ops:p%40ss@') })).toEqual(DELIVERED);
  expect(requests).toMatchObject([
    {
      headers: { 'content-type': 'application/json', authorization: `Basic ${btoa('ops:p@ss')}` },
      body: { text: expect.stringContaining('lastcall hold i-0abc'), event: { version: 1 } },
    },
  ]);
  expect(log.lines).toHaveLength(1);
});

describe('a failing webhook', () => {
  test('is retried until it accepts', async () => {
    answers.a = [503, RESET, 204];
    expect(await send({ webhook: url('a') })).toEqual(DELIVERED);
    expect(requests).toHaveLength(3);
  });

  test.each([
    [500, 4, 'HTTP 500'],
    [RESET, 4, 'could not be reached'],
    [404, 1, 'HTTP 404'],
    [[302, { location: '/elsewhere' }], 1, 'Redirects are not followed'],
  ])('answering %j has not delivered, after %d requests, and its URL stays secret', async (answer, count, cause) => {
    answers.a = [answer];
    const delivery = await send({ webhook: url('a') });
    expect(delivery).toEqual({
      delivered: false,
      undelivered: ['ec2:us-east-1:i-0abc'],
      errors: [expect.stringContaining(cause)],
    });
    expect(requests).toHaveLength(count);
    expect(log.lines.at(-1).level).toBe('error');
    expect(JSON.stringify([delivery, log.lines])).not.toMatch(/s3cret|127\.0/);
  });

  test('has not delivered an alert with no targets either', async () => {
    answers.a = [404, 200];
    const blind = warning({ kind: 'blind', targets: [] });
    expect(await send({ webhook: url('a') }, blind)).toMatchObject({ delivered: false });
    expect(await send({ webhook: url('a') }, blind)).toEqual(DELIVERED);
  });

  test.each([
    ['seconds', () => '4'],
    ['a date', () => new Date(clock.now() + 5 * SECOND).toUTCString()],
  ])('is left alone until its Retry-After, given as %s', async (_form, header) => {
    answers.a = [[429, { 'retry-after': header() }], 200];
    expect(await send({ webhook: url('a') })).toEqual(DELIVERED);
    expect(requests[1].at - requests[0].at).toBeGreaterThanOrEqual(4 * SECOND);
  });

  test('whose Retry-After outlasts the deadline is not called again before it', async () => {
    answers.a = [[429, { 'retry-after': '120' }], 200];
    const alerts = alertsTo({ webhook: url('a') });
    const limited = {
      delivered: false,
      undelivered: ['ec2:us-east-1:i-0abc'],
      errors: [expect.stringContaining('rate limited')],
    };
    expect(await alerts.send(warning(), plenty(clock))).toEqual(limited);
    expect(await alerts.send(warning(), plenty(clock))).toEqual(limited);
    expect(requests).toHaveLength(1);
    clock.skip(2 * MINUTE);
    expect(await alerts.send(warning(), plenty(clock))).toEqual(DELIVERED);
  });

  test('is not called with no time left', async () => {
    expect(await alertsTo({ webhook: url('a') }).send(warning(), Deadline.after(clock, 0))).toMatchObject({
      delivered: false,
    });
    expect(requests).toEqual([]);
  });

  test('that hangs leaves the caller half of its time', async () => {
    answers.a = [HANG];
    const deadline = Deadline.after(clock, 12 * SECOND);
    const sending = alertsTo({ webhook: url('a') }).send(warning(), deadline);
    await until('the request', () => requests.length === 1);
    clock.skip(deadline.remaining - 6 * SECOND);
    expect(await sending).toEqual({
      delivered: false,
      undelivered: ['ec2:us-east-1:i-0abc'],
      errors: [expect.stringMatching(/^alerts.webhook: .*did not/)],
    });
  });

  test("that hangs does not hide another's acceptance", async () => {
    answers.all = [HANG];
    // A second message to the owner shows that the first, which names this target, has been accepted.
    const alerts = alertsTo({ webhook: url('all'), owners: { nlp: { webhook: url('nlp') } } });
    const sending = alerts.send(warning(), plenty(clock));
    const merged = alerts.send(warning({ targets: fleet(1000) }), plenty(clock));
    await until('the second message', () => namesAt('nlp').flat().length === 1001 && namesAt('all').length === 1);
    clock.skip(10 * SECOND);
    const [{ delivered, errors }] = await Promise.all([sending, merged]);
    expect(delivered).toBe(true);
    expect(errors[0]).toMatch(/^alerts.webhook: .*did not/);
  });
});

describe('routing by owner', () => {
  const alert = warning({
    targets: [target('a1'), target('v1', { owner: 'Vision-2' }), target('n1', { owner: undefined })],
    details: ['about the whole fleet'],
  });
  const owners = () => ({
    nlp: { webhook: url('nlp') },
    'vision-?': { webhook: url('vision') },
    'n.p': { webhook: url('none') },
  });

  test('each owner gets their own targets, and the general sink gets all', async () => {
    expect(await send({ webhook: url('all'), owners: owners() }, alert)).toEqual(DELIVERED);
    expect(['all', 'nlp', 'vision', 'none'].map(namesAt)).toEqual([[['a1', 'v1', 'n1']], [['a1']], [['v1']], []]);
    expect(requests.filter(({ body }) => body.text.includes('whole fleet'))).toMatchObject([{ hook: 'all' }]);
  });

  test('a team gets its own targets, whoever owns them', async () => {
    const targets = [target('a1', { team: 'Audio' }), target('a2', { owner: 'audio' })];
    await send({ teams: { 'aud*': { webhook: url('audio') } }, owners: owners() }, warning({ targets }));
    expect(['audio', 'nlp'].map(namesAt)).toEqual([[['a1']], [['a1']]]);
  });

  test('a target with no sink has the log', async () => {
    expect(await send({ owners: owners() }, alert)).toEqual(DELIVERED);
  });

  test("one owner's failing sink leaves it undelivered, unless a general sink took it", async () => {
    answers.vision = [404];
    const errors = [expect.stringContaining('alerts.owners.vision-?.webhook')];
    expect(await send({ owners: owners() }, alert)).toEqual({
      delivered: false,
      undelivered: ['ec2:us-east-1:v1'],
      errors,
    });
    expect(await send({ webhook: url('all'), owners: owners() }, alert)).toEqual({ ...DELIVERED, errors });
  });

  test('a sink that is named twice gets one message', async () => {
    await send({ owners: { nlp: { webhook: url('a') }, '*': { webhook: url('a') } } }, alert);
    expect(namesAt('a')).toEqual([['a1', 'v1']]);
  });
});

describe('alerts sent side by side', () => {
  const sendAll = (...all) => {
    const alerts = alertsTo({ webhook: url('a') });
    return Promise.all(all.map((alert) => alerts.send(alert, plenty(clock))));
  };

  test('with one cause make one message', async () => {
    const deliveries = await sendAll(...fleet(3).map((one) => warning({ targets: [one], omitted: 1 })));
    expect(deliveries).toEqual([DELIVERED, DELIVERED, DELIVERED]);
    expect(namesAt('a')).toEqual([['i-0', 'i-1', 'i-2']]);
    expect(requests[0].body.event.omitted).toBe(3);
  });

  test('with another cause, scope or kind stay apart', async () => {
    await sendAll(warning(), warning({ cause: 'hung' }), warning({ scope: 'lab' }), warning({ kind: 'acted' }));
    expect(requests).toHaveLength(4);
  });

  test.each([
    [200, true],
    [404, false],
  ])('count as delivered only if their own targets were named: a second message gets %d', async (status, delivered) => {
    answers.a = [200, status];
    const deliveries = await sendAll(warning(), warning({ targets: fleet(1000) }));
    expect(deliveries).toMatchObject([{ delivered: true }, { delivered }]);
  });
});

describe('a diagnosis', () => {
  const states = (findings) => findings.map(({ state }) => state);

  test('posts nothing, and tells a webhook that listens from one that does not, or that knows no such path', async () => {
    answers.gone = [404];
    const findings = await alertsTo({
      webhook: url('a'),
      owners: { nlp: { webhook: `http://127.0.0.1:${await freePort()}/s3cret` }, qa: { webhook: url('gone') } },
    }).diagnose(plenty(clock));
    expect(findings).toMatchObject([
      { check: 'alerts.webhook', state: 'ok' },
      { state: 'failed', message: 'it could not be reached (ECONNREFUSED).', fix: expect.stringContaining('NAT') },
      { state: 'warning', message: expect.stringContaining('HTTP 404'), fix: expect.stringContaining('--send-test') },
    ]);
    expect(requests).toMatchObject(Array(2).fill({ method: 'OPTIONS', body: undefined }));
    expect(await alertsTo({}).diagnose(plenty(clock))).toMatchObject([{ state: 'warning' }]);
  });

  test.each([
    ['https://hooks.slack.com/services/x', { method: 'POST', body: '{}' }, 400],
    ['https://discord.com/api/webhooks/1/x', { method: 'GET', body: undefined }, 200],
  ])('asks a stand-in for %s whether the URL is valid, with no message', async (webhook, request, valid) => {
    const stateAt = async (status) => {
      const fetch = jest.spyOn(globalThis, 'fetch').mockResolvedValue(new Response(null, { status }));
      try {
        const [{ state }] = await alertsTo({ webhook }).diagnose(plenty(clock));
        expect(fetch.mock.calls).toMatchObject([[expect.anything(), request]]);
        return state;
      } finally {
        fetch.mockRestore();
      }
    };
    expect([await stateAt(valid), await stateAt(404), await stateAt(403)]).toEqual(['ok', 'failed', 'failed']);
  });

  test('sends every sink a test message if asked to', async () => {
    answers.gone = [404];
    const alerts = alertsTo({ webhook: url('a'), owners: { qa: { webhook: url('gone') } } });
    expect(states(await alerts.diagnose(plenty(clock), { sendTest: true }))).toEqual(['ok', 'failed']);
    expect(requests.map(({ body }) => body.event.cause)).toEqual(['test', 'test']);
  });

  test('knows of a failure in another process, until the sink takes an alert, is replaced, or a day passes', async () => {
    const store = createMemoryStore();
    const sharing = (hook) => alertsTo({ webhook: url(hook) }, async () => store);
    const sendAnswered = (status) => {
      answers.a = [status, 405];
      return sharing('a').send(warning(), plenty(clock));
    };
    const diagnosis = (hook = 'a') => sharing(hook).diagnose(plenty(clock));

    await sendAnswered(404);
    expect(await diagnosis()).toMatchObject([{ state: 'failed', message: expect.stringContaining('HTTP 404') }]);
    expect(JSON.stringify([...(await store.records('sinks', ['all'], plenty(clock)))])).not.toMatch(/s3cret|127\.0/);
    expect(states(await diagnosis('new'))).toEqual(['ok']);
    await sendAnswered(200);
    expect(states(await diagnosis())).toEqual(['ok']);
    await sendAnswered(404);
    clock.skip(DAY);
    expect(states(await diagnosis())).toEqual(['ok']);
  });
});
