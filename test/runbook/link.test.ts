import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createAlerts } from '../../shared/alerts/alerts.ts';
import { webhookFormat } from '../../shared/alerts/webhook.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { DAY, HOUR } from '../../shared/model/time.ts';
import { NO_LINK, visit } from '../../shared/runbook/link.ts';
import { createSecrets } from '../../shared/transport/secrets.ts';
import { hastyClock, plenty, recordingLog, target, warning } from '../alerts/examples.ts';
import { processOf } from '../rig/processes.ts';
import { standInWatchdog } from '../rig/stand-in.ts';

const LINKS = { secret: 'thirty-two characters or more of it', url: 'https://lastcall.example.com/owners' };
const secrets = createSecrets();
const posted = [];
/** A webhook, and for `doctor` a page. */
const server = createServer(async (request, response) => {
  if (request.method === 'POST') posted.push(await json(request));
  response.writeHead((await server.page?.(request))?.statusCode ?? 200).end();
});
const address = () => `http://127.0.0.1:${server.address().port}`;
beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());

/** Instance `a` just after the first alert about it, and the link that the real sinks give that alert. */
async function alerted(instance = {}, { others, links: written = LINKS, ...config } = {}) {
  const a = { state: 'idle', ...instance };
  const policy = { idleAfter: '5m', quietAfter: '5m', stuckAfter: '5m', hungAfter: '5m', ...config.policy };
  const watchdog = standInWatchdog({ a, ...others }, { ...config, policy, links: written });
  const { installation, clock } = watchdog;
  const { links } = Object.assign(installation, { secrets }).config;
  const log = recordingLog();
  const { observe } = watchdog.provider;
  // With the uptime, a program has an age. `rerun` changes the list of them.
  watchdog.provider.observe = async (batch) => {
    const sights = await observe(batch);
    const { running } = sights.get('stand-in:a') ?? {};
    if (running) running.uptimeSeconds = a.uptime;
    a.rerun?.(running.processes);
    return sights;
  };
  while (!watchdog.alerts().some(({ targets }) => targets[0]?.told)) await watchdog.sweepFor('5m');

  async function latestLink() {
    const alert = watchdog.alerts().findLast(({ targets }) => targets[0]?.told);
    await createAlerts({ webhook: address() }, { log, secrets, links }).send(alert, plenty(hastyClock()));
    return posted.at(-1).event.targets[0].link;
  }
  const link = await latestLink();
  const opened = [];
  function request(method, body = '', url = link) {
    const deadline = Deadline.after(clock, HOUR);
    const open = (options, work) => (opened.push(options), work({ installation, deadline }));
    return visit({ method, body, path: url.replace(/^https?:\/\/[^/]+/, '') }, { links, secrets, log, deadline, open });
  }
  return {
    ...watchdog,
    ...{ a, link, latestLink, log, opened, request },
    press: (choice, url) => request('POST', `do=${choice}`, url),
    buttons: async (url) =>
      [...(await request('GET', '', url)).body.matchAll(/<button[^>]*>([^<]*)/g)].map(([, label]) => label.trim()),
    heldUntil: async () => Date.parse((await watchdog.run('status')).targets[0].heldUntil),
  };
}

test('a link reaches the sink, and neither the log nor the store', async () => {
  const { link, log, press, run, engine, clock } = await alerted();
  expect(posted.at(-1).text).toContain(`\n  To keep or end it, open: ${LINKS.url}/`);
  await press('keep');
  const history = await run('history');
  expect(history.history[0]).toMatchObject({ event: 'held', name: 'a', by: 'link' });
  expect(log.lines).toMatchObject([{ event: { kind: 'warned' } }]);
  const kept = JSON.stringify([log.lines, history, await engine.store.page(undefined, plenty(clock))]);
  expect(kept).not.toContain(link.slice(-32));
});

test('the page names a program once', async () => {
  const { request } = await alerted({ state: 'quiet' });
  expect((await request('GET')).body.match(/poll\.py/g)).toHaveLength(1);
});

test('with a secret that is too short, the warning goes out without a link', async () => {
  const { link, log } = await alerted({}, { links: { secret: 'hunter2' } });
  expect([link, posted.at(-1).event.kind]).toEqual([undefined, 'warned']);
  expect(log.lines[1].message).toMatch(/without links: links.secret has under 32 characters/);
});

test('Discord and Teams get a link that can be pressed', () => {
  const link = 'https://lastcall.example.com/a_b_c.0f';
  const alert = { ...warning(), targets: [{ ...target('a'), link }] };
  const bodyFor = (host) => webhookFormat(new URL(`https://${host}/hook`)).format.body(alert);
  expect(bodyFor('discord.com').content.split('```')[2]).toBe(`<${link}>`);
  expect(JSON.stringify(bodyFor('x.logic.azure.com')).match(/"selectAction":{[^}]*}/g)).toEqual([
    `"selectAction":{"type":"Action.OpenUrl","url":"${link}"}`,
  ]);
});

test.each(['GET', 'HEAD', 'OPTIONS', 'PUT'])('a %s changes nothing, whatever it carries', async (method) => {
  const { request, link, events, opened } = await alerted();
  for (const choice of ['keep', 'end']) await request(method, `do=${choice}`, `${link}?do=${choice}`);
  expect([await events(), opened.filter(({ readOnly }) => !readOnly)]).toEqual([['warned'], []]);
});

test('a link with any one character altered, or of another installation, opens nothing and tells nothing', async () => {
  const { link, press, opened } = await alerted();
  const start = LINKS.url.length + 1;
  const altered = [...link.slice(start)].map(
    (old, index) => `${link.slice(0, start + index)}${old === 'a' ? 'b' : 'a'}${link.slice(start + index + 1)}`,
  );
  const foreign = [
    (await alerted({}, { links: { ...LINKS, secret: `${LINKS.secret}!` } })).link,
    (await alerted({}, { links: { ...LINKS, url: 'https://other.example.com' } })).link,
  ];
  for (const url of [...altered, ...foreign, link.slice(0, -2), `${link}00`, LINKS.url]) {
    expect(await press('keep', url)).toBe(NO_LINK);
  }
  expect(opened).toEqual([]);
  expect(await press('keep')).toMatchObject({ statusCode: 200 });
});

test('a link expires', async () => {
  const { advance, request } = await alerted({}, { links: { ...LINKS, validFor: '1h' } });
  advance('74m');
  expect(await request('GET')).toMatchObject({ statusCode: 200 });
  advance('2m');
  expect(await request('POST', 'do=keep')).toBe(NO_LINK);
});

describe('keeping', () => {
  test('holds to a time that follows from the warning, however late or often it is asked for', async () => {
    const { alerts, press, buttons, advance, heldUntil, sweepFor, calls, events } = await alerted();
    const { actAt } = alerts('warned')[0].targets[0];
    expect(await buttons()).toEqual(['Keep for 4 hours', 'Keep until tomorrow', 'Stop now']);
    await press('keep');
    await sweepFor('30m');
    await press('keep');
    expect([await heldUntil(), calls()]).toEqual([actAt + 4 * HOUR, []]);
    advance('12h');
    expect(await buttons()).toEqual(['Keep for 12 hours', 'Stop now']);
    await press('tomorrow');
    expect(await heldUntil()).toBe(actAt + DAY);
    advance('12h');
    expect(await press('tomorrow')).toMatchObject({ statusCode: 409 });
    expect((await events()).filter((event) => event === 'held')).toHaveLength(2);
  });

  test('leaves a longer hold as it is, and that hold keeps the link from stopping it', async () => {
    const { run, press, heldUntil, calls } = await alerted();
    await run('hold', { target: 'a', for: '2d' });
    const before = await heldUntil();
    for (const choice of ['keep', 'tomorrow', 'end']) await press(choice);
    expect([await heldUntil(), calls()]).toEqual([before, []]);
  });

  test('does not reach a later life', async () => {
    const { a, press, sweepFor, heldUntil } = await alerted();
    a.bootId = 'boot-2';
    await sweepFor('5m');
    expect([(await press('keep')).statusCode, await heldUntil()]).toEqual([410, NaN]);
  });
});

describe('stopping now', () => {
  test.each(['idle', 'quiet', 'stuck'])('ends a target that is still %s, once, and no other', async (state) => {
    const { press, calls, run } = await alerted(
      { state },
      { others: { b: { state: 'idle' } }, policy: { idleAfter: state === 'idle' ? '5m' : '1d' } },
    );
    expect([(await press('end')).statusCode, (await press('end')).statusCode]).toEqual([200, 409]);
    expect(calls()).toEqual(['stop a']);
    expect((await run('history')).history).toContainEqual(expect.objectContaining({ event: 'acted', by: 'link' }));
  });

  test('ends a quiet target whose job has finished', async () => {
    const { a, press, calls } = await alerted({ state: 'quiet' });
    a.state = 'idle';
    await press('end');
    expect(calls()).toEqual(['stop a']);
  });

  const wentBackToWork = async ({ a, sweepFor }) => {
    a.state = 'busy';
    await sweepFor('5m');
    a.state = 'quiet';
    await sweepFor('5m');
  };

  // All but one of these show only at the fresh look.
  test.each([
    ['has been relaunched', 'idle', ({ a }) => (a.life = '2'), 'has been restarted'],
    ['has rebooted', 'idle', ({ a }) => (a.bootId = 'boot-2'), 'has been restarted'],
    ['has become busy', 'idle', ({ a }) => (a.state = 'busy'), 'is busy now'],
    ['has a job now', 'idle', ({ a }) => (a.state = 'quiet'), 'is quiet now'],
    ['no longer answers', 'idle', ({ a }) => (a.state = 'stalled'), 'is hung now'],
    ['has another program', 'quiet', ({ a }) => (a.rerun = (all) => all.push(processOf(['eval.py']))), 'did not name'],
    [
      'runs its program anew',
      'quiet',
      ({ a, advance }) => (advance('5m'), (a.rerun = ([job]) => (job.startSeconds = a.uptime - 9))),
      'did not name',
    ],
    ['has worked in between', 'quiet', wentBackToWork, 'Nothing was changed'],
    ['is protected', 'idle', ({ a }) => (a.settings = { protect: true }), 'marked protect'],
    ['is under a pause', 'idle', ({ run }) => run('pause'), 'paused'],
    ['is in dry-run', 'idle', ({ scope }) => (scope.mode = 'dry-run'), 'dry-run'],
    ['has a member at work', 'idle', ({ instances }) => (instances.b.state = 'quiet'), 'is quiet'],
    [
      'could only be terminated',
      'idle',
      ({ a }) => (a.abilities = { stop: { block: { code: 'cannot-stop', message: 'no' } } }),
      'in the way',
    ],
  ])('spares one that %s', async (name, state, change, why) => {
    const group = name.includes('member') ? 'job' : undefined;
    const others = group && { b: { state, group } };
    const watchdog = await alerted({ state, group }, { others, policy: { ifCannotStop: 'terminate' } });
    await change(watchdog);
    expect(await watchdog.press('end')).toMatchObject({ statusCode: 409, body: expect.stringContaining(why) });
    expect(watchdog.calls()).toEqual([]);
  });

  test('says so if the warning announced a terminate', async () => {
    const { buttons, press, calls } = await alerted({}, { policy: { onIdle: 'terminate' } });
    expect(await buttons()).toContain('Terminate now');
    await press('end');
    expect(calls()).toEqual(['terminate a']);
  });
});

describe('waking', () => {
  async function stopped(policy) {
    const watchdog = await alerted({}, { policy });
    await watchdog.sweepFor('15m');
    return watchdog;
  }

  test('is offered by the warning and by the notice of the stop, and works for that stop only', async () => {
    const { buttons, latestLink, press, request, calls, sweepFor, run } = await stopped();
    const notice = await latestLink();
    expect(posted.at(-1).text).toMatch(/^lastcall confirmed.*To wake it, open: https/s);
    expect([await buttons(), await buttons(notice)]).toEqual([['Wake'], ['Wake']]);
    await request('GET', 'do=wake', notice);
    expect(calls()).toEqual(['stop a']);
    expect(await press('wake', notice)).toMatchObject({ statusCode: 200 });
    expect((await run('history')).history[0]).toMatchObject({ event: 'woken', by: 'link' });
    for (const choice of ['end', 'keep']) expect(await press(choice)).toMatchObject({ statusCode: 410 });
    await sweepFor('1h');
    expect(await press('wake', notice)).toMatchObject({ statusCode: 410 });
    expect(calls()).toEqual(['stop a', 'start a', 'stop a']);
  });

  test('says why it failed, and can be tried again', async () => {
    const { a, press, buttons } = await stopped();
    a.onStart = () => ({ state: 'failed', message: 'there is no capacity' });
    expect(await press('wake')).toMatchObject({ statusCode: 409, body: expect.stringContaining('no capacity') });
    expect(await buttons()).toEqual(['Wake']);
  });

  test('is not offered after a terminate', async () => {
    const { buttons, alerts } = await stopped({ onIdle: 'terminate' });
    expect([await buttons(), alerts('confirmed')[0].targets[0].told]).toEqual([[], undefined]);
  });
});

test('doctor tells a page that knows its links from one that does not, and from none', async () => {
  const { run, request, installation } = await alerted(
    {},
    { alerts: { bus: 'ops' }, links: { ...LINKS, url: address() } },
  );
  const finding = async (page) => {
    server.page = page;
    const { findings } = await run('doctor');
    delete server.page;
    const { state, message } = findings.find(({ check }) => check === 'links');
    return `${state}: ${message}`;
  };
  expect(await finding(({ method, url }) => request(method, '', url))).toMatch(
    /^warning: .* only this machine can open/,
  );
  expect(await finding(() => NO_LINK)).toMatch(/^failed: .* HTTP 404/);
  expect(await finding(({ socket }) => void socket.destroy())).toMatch(/^warning: nothing answers/);
  installation.config.links.secret = 'hunter2';
  expect(await finding()).toMatch(/^failed: .* under 32 characters/);
});
