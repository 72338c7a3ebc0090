import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { scratchFolder } from '../rig/scratch.ts';
import { describeWith } from '../rig/suite.ts';
import { until } from '../rig/wait.ts';
import { launchChromium } from './browser.ts';
import { pricedWatchdog } from './priced-fleet.ts';

const HOSTILE = `</script><!--<script>document.title='run'</script><img src=x onerror="document.title='run'"> $& '&amp;${'w'.repeat(120)}`;
describeWith('chromium')('the page in Chromium', () => {
  let browser, page, url, requests, complaints;

  beforeAll(async () => {
    const vision = { owner: 'vision' };
    const instances = {
      'gpu-2': { state: 'busy', type: 'large', target: { ...vision, stillBills: ['EBS volume vol-1'] } },
      'gpu-10': { state: 'busy', type: 'small', target: vision },
      unpriced: { state: 'idle', settings: { protect: true }, target: { owner: 'speech' } },
      [HOSTILE]: {
        state: 'idle',
        type: 'medium',
        target: { owner: HOSTILE, team: HOSTILE, aliases: [`${HOSTILE}\u202E`] },
      },
      ...Object.fromEntries(Array.from({ length: 56 }, (_, n) => [`worker-${n}`, { state: 'busy', type: 'tiny' }])),
      'worker-0': { state: 'quiet', type: 'tiny' },
    };
    const watchdog = pricedWatchdog(instances, { priceList: { large: 100, medium: 20, small: 9, tiny: 1 } });
    await watchdog.sweepFor('30m');
    instances['gpu-2'].state = 'idle';
    await watchdog.sweepFor('30m');
    instances['gpu-10'].state = 'stalled';
    await watchdog.sweepFor('5m');
    await watchdog.run('pause', { reason: HOSTILE, by: HOSTILE });
    await watchdog.run('resume');
    Object.assign(watchdog.engine.store, { name: HOSTILE });
    // The probe lets no such name through, and the page must not rely on that.
    const { ask } = watchdog;
    watchdog.ask = async (payload) => {
      const reply = await ask(payload);
      for (const work of reply.targets.flatMap((view) => view.work ?? [])) work.program = HOSTILE;
      return reply;
    };
    const html = join(scratchFolder(), 'report.html');
    await watchdog.report({ html });
    url = pathToFileURL(html).href;
    browser = await launchChromium();
    page = await browser.newPage();
    page.setDefaultTimeout(100_000);
    page.on('request', (request) => requests.push(request.url()));
    page.on('console', (message) => complaints.push(message.text()));
    page.on('pageerror', (error) => complaints.push(error.message));
  });
  afterAll(() => browser?.close());

  beforeEach(async () => {
    [requests, complaints] = [[], []];
    await page.goto(url);
  });
  afterEach(() => expect({ requests, complaints }).toEqual({ requests: [url], complaints: [] }));

  const fleet = () => page.locator('#fleet');
  const names = async () => (await page.locator('#fleet .opener').allTextContents()).map((name) => name.trim());
  const rows = (id) =>
    page.$$eval(`#${id} tbody tr`, (all) => all.map((row) => [...row.cells].map((cell) => cell.innerText)));

  test('the waste and the next actions come first, with what has no price counted apart', async () => {
    const tiles = await page.locator('.tiles').innerText();
    expect(tiles).toMatch(
      /\$3,096\na day, estimated\s+4 of 60 targets idle or hung\s+leaves out 1 with no known price/,
    );
    expect(tiles).toMatch(/Next action\s+in 15m/);
    expect((await rows('upcoming')).map((cells) => cells.slice(3))).toEqual([
      ['warned', '$20.00', ''],
      ['to be warned', '$9.00', ''],
      ['to be warned', '$100.00', 'EBS volume vol-1'],
      [expect.stringMatching(/^blocked\n.*protect/), '', ''],
      [expect.stringMatching(/^blocked\n.*only alerted on/), '', ''],
    ]);
    expect((await rows('by-owner')).map((cells) => cells.slice(0, 3).join('|').trim())).toEqual([
      'vision|2 of 2|$2,616.00',
      `${HOSTILE}|1 of 1|$480.00`,
      'speech|1 of 1|unknown\n1 unpriced',
      '(no owner)|0 of 56|$0.00',
    ]);
    expect((await rows('by-scope'))[0][2]).toBe('$3,096.00\n+ 1 unpriced');
  });

  test('the chart is drawn to scale, and agrees with the tables', async () => {
    // Half an hour at $100, an hour at $20 and an hour with no price.
    expect(await page.locator('.figures').innerText()).toMatch(/Wasted\s+\$70\.00\s+2\.5 h, 1 h unpriced/);
    expect((await rows('savings-by-owner')).map((cells) => cells[3])).toEqual(['$50.00', '$20.00', 'unknown\n1 h']);
    const heights = await page.$$eval('.chart rect.idle', (all) =>
      all.map((bar) => bar.getBoundingClientRect().height),
    );
    expect(Math.max(...heights)).toBeCloseTo((await page.locator('.chart svg').boundingBox()).height, 0);
  });

  test('it sorts by keyboard: amounts as numbers, unknown last either way, names in natural order', async () => {
    expect((await names()).slice(0, 4)).toEqual(['gpu-2', HOSTILE, 'gpu-10', 'unpriced']);
    await fleet().getByRole('button', { name: 'Per hour' }).press('Enter');
    expect((await names()).slice(0, 4)).toEqual(['gpu-2', HOSTILE, 'gpu-10', 'worker-0']);
    await page.keyboard.press('Space');
    expect(await fleet().locator('[aria-sort=ascending]').innerText()).toBe('Per hour');
    await fleet().locator('[data-turn="1"]').press('Enter');
    expect((await names()).slice(-4)).toEqual(['gpu-10', HOSTILE, 'gpu-2', 'unpriced']);
    expect(await fleet().getByRole('status').innerText()).toBe('51–60 of 60');
    await fleet().getByRole('button', { name: 'Target' }).press('Enter');
    expect((await names()).slice(1, 3)).toEqual(['gpu-2', 'gpu-10']);
  });

  test('it filters by words, by menu and from the waste table', async () => {
    await fleet().getByRole('searchbox').fill(' VISION  vol-1 ');
    expect(await names()).toEqual(['gpu-2']);
    await fleet().getByRole('combobox', { name: 'Verdict' }).selectOption('hung');
    expect(await fleet().getByRole('status').innerText()).toBe('Nothing matches.');
    await page.locator('#by-owner').getByRole('button', { name: 'vision' }).click();
    expect(await names()).toEqual(['gpu-2', 'gpu-10']);
    await fleet().getByRole('button', { name: 'Clear' }).click();
    await until('the whole first page', async () => (await names()).length === 50);
    await page.locator('#audit').getByRole('combobox').selectOption('warned');
    expect(await rows('audit')).toHaveLength(1);
  });

  test('a timeline is drawn to scale, and told in words', async () => {
    const timeline = fleet().getByRole('img', { name: 'busy 30m, then idle 30m' });
    const shares = () => timeline.evaluate((all) => [...all.children].map((bar) => bar.offsetWidth / all.offsetWidth));
    await page.locator('#span').selectOption('last 6h');
    expect(await shares()).toEqual([expect.closeTo(1 / 12, 1), expect.closeTo(1 / 12, 1)]);
    await page.locator('#span').selectOption('last 1h');
    expect(await shares()).toEqual([expect.closeTo(0.5, 1), expect.closeTo(0.5, 1)]);
    await fleet().getByRole('button', { name: 'gpu-2', expanded: false }).press('Enter');
    expect(await page.locator('.details').innerText()).toMatch(/saves about \$100 an hour[^]*on-demand price list/);
  });

  test("a quiet target shows its cost apart from waste, and its program's name as text", async () => {
    await fleet().getByRole('combobox', { name: 'Verdict' }).selectOption('quiet');
    const [cells] = await rows('fleet');
    expect([cells[5].split('\n')[0], cells[8].trim()]).toEqual([HOSTILE, '$24.00 quiet']);
    await page.locator('.opener').click();
    expect(await page.locator('.details').innerText()).toContain(`${HOSTILE} (`);
  });

  test('hostile text stays text everywhere', async () => {
    await fleet().getByRole('combobox', { name: 'Owner' }).selectOption(HOSTILE);
    await page.locator('.opener').click();
    for (const part of [
      'header',
      '.tiles',
      '#upcoming tbody',
      '#by-owner tbody',
      '#savings-by-team tbody',
      '.details',
      '#audit tbody',
    ]) {
      const text = await page.locator(part).innerText();
      expect(text).toContain(HOSTILE);
      expect(text).not.toContain('\u202E');
    }
    expect(await page.locator('img').count()).toBe(0);
    expect(await page.title()).toMatch(/^lastcall report/);
  });

  test('its policy stops a request and a script that it does not know', async () => {
    let reached = 0;
    const server = createServer((_request, response) => response.end(String(++reached))).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const attempt = () =>
      page.evaluate(async (address) => {
        document.body.append(Object.assign(document.createElement('script'), { text: 'window.ran = true' }));
        const fetched = await fetch(address, { mode: 'no-cors' }).then(Boolean, () => false);
        return { ran: window.ran === true, fetched };
      }, `http://127.0.0.1:${server.address().port}/`);
    try {
      expect([await attempt(), reached]).toEqual([{ ran: false, fetched: false }, 0]);
      await page.goto(pathToFileURL(join(scratchFolder({ 'open.html': '<p>' }), 'open.html')).href);
      expect([await attempt(), reached]).toEqual([{ ran: true, fetched: true }, 1]);
    } finally {
      server.close().closeAllConnections();
      [requests, complaints] = [[url], []];
    }
  });

  test.each(['light', 'dark'])('all text has a contrast of 4.5 or more in %s mode', async (colorScheme) => {
    await page.emulateMedia({ colorScheme });
    const { lowest, pageLight } = await page.evaluate(() => {
      const linear = (value) => (value <= 10 ? value / 3294 : ((value / 255 + 0.055) / 1.055) ** 2.4);
      const light = (colour) =>
        [0.2126, 0.7152, 0.0722].reduce((sum, weight, n) => sum + weight * linear(+colour.match(/\d+/g)[n]), 0.05);
      const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour.startsWith('rgba') ? behind(element.parentElement) : light(colour);
      };
      const ratios = [...document.body.querySelectorAll('*')].map(
        (element) => element.textContent && light(getComputedStyle(element).color) / behind(element),
      );
      const lowest = Math.min(...ratios.filter(Boolean).map((ratio) => Math.max(ratio, 1 / ratio)));
      return { lowest, pageLight: behind(document.body) };
    });
    expect(lowest).toBeGreaterThanOrEqual(4.5);
    expect(pageLight > 0.5).toBe(colorScheme === 'light');
  });

  test('nothing runs off the side, from a small phone up', async () => {
    await page.locator('.opener').nth(1).click();
    for (const width of [320, 800, 1152, 1248, 1280]) {
      await page.setViewportSize({ width, height: 720 });
      expect([width, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([width, width]);
    }
  });
});
