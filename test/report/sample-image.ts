// Makes docs/images/report.png from a made-up fleet, swept by the real engine: npx tsx test/report/sample-image.ts
// Given a folder, it also leaves the page there, with screenshots for a desktop, a phone and dark mode.
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { DAY } from '../../shared/model/time.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { launchChromium } from './browser.ts';
import { pricedWatchdog } from './priced-fleet.ts';

const priceList = { large: 55.04, medium: 21.96, small: 5.67, spot: 1.21 };
const PEOPLE = ['research-ci', 'notebooks', 'evals', 'demos'];
const protect = { settings: { protect: true } };

/** Each with the hours of the day at which its state changes. */
const story = [
  ['i-0a41f6', 'llm-pretrain', 'language', 'training', 'large', { 0: 'busy' }],
  ['i-07c2d9', 'llm-ablation', 'language', 'training', 'large', { 0: 'busy', 9: 'idle', 9.5: 'busy', 22.75: 'idle' }],
  ['i-03be58', 'detector-v4', 'vision', 'training', 'medium', { 0: 'busy', 23.5: 'stalled' }],
  ['i-0e90a7', 'asr-finetune', 'speech', 'training', 'medium', { 0: 'busy', 15: 'idle' }],
  ['i-05d113', 'notebook', 'vision', 'research', 'medium', { 0: 'busy', 3: 'idle', 8: 'busy', 11: 'idle' }],
  ['i-0b7724', 'demo-server', 'speech', 'training', 'small', { 0: 'idle', 12: 'busy', 14: 'idle' }, protect],
  ['i-09f0c3', 'eval-runner', 'language', 'research', 'spot', { 0: 'idle', 5: 'busy', 13: 'idle', 17: 'busy' }],
  ['i-02aa6e', 'sim-farm', 'robotics', 'research', 'small', { 0: 'busy', 19: 'refused' }],
  ['i-06e1b2', 'data-poller', 'vision', 'research', 'small', { 0: 'busy', 16: 'quiet' }],
  ['i-08d4e3', 'rl-rollouts', 'robotics', 'training', 'medium', { 0: 'busy', 20: 'stuck' }],
  ['gpu-lab-1', undefined, 'robotics', 'lab', undefined, { 0: 'busy', 6: 'idle', 10: 'busy' }],
];

const instances = Object.fromEntries(
  story.map(([name, alias, owner, team, type, , more], index) => {
    const stillBills = [`EBS volume vol-0${index}c4e (unless it is terminated)`];
    const target = alias
      ? { owner: PEOPLE[index % 4], team: owner, label: alias, aliases: [alias], stillBills }
      : { team: owner };
    return [name, { team, type, target, startedAt: 0, kind: alias ? 'instance' : 'host', ...more }];
  }),
);
const scopes = ['training', 'research', 'lab'].map((name, index) => ({
  name,
  team: name,
  mode: index === 0 ? 'enforce' : 'dry-run',
  hourlyCost: name === 'lab' ? 0.8 : undefined,
}));
const watchdog = pricedWatchdog(instances, { scopes, priceList, interval: '15m' });
for (const { provider } of watchdog.engine.scopes)
  provider.stoppedPrice = async () => ({ hourly: 0.11, source: 'made up' });
Object.assign(watchdog.engine.store, { name: 'a sample fleet (made-up targets and prices)' });
// Ten days in which each machine is used in the daytime of some weekdays, and then the day of the story.
watchdog.advance(DAY - (watchdog.clock.now() % DAY) - 11 * DAY);
for (let quarter = 0; quarter < 11 * 96 - 1; quarter++) {
  const [day, hour] = [Math.floor(quarter / 96), (quarter % 96) / 4];
  story.forEach(([name, , , , , changes], n) => {
    const machine = instances[name];
    const isLunch = hour >= 12 && hour < 12.5 + ((n + day) % 4) / 2;
    const isUsed =
      n === 0 || (day % 7 < 5 && (day + n) % 4 > 0 && hour >= 7 + (n % 3) && hour < 16 + (n % 5) && !isLunch);
    machine.state = day < 10 ? (isUsed ? 'busy' : 'idle') : (changes[hour] ?? machine.state);
    if (machine.power === 'off' && machine.state === 'busy') {
      Object.assign(machine, { power: 'on', life: `${quarter}`, startedAt: watchdog.clock.now() });
    }
  });
  await watchdog.sweepFor('15m');
}

const keepIn = process.argv[2] && resolve(process.argv[2]);
const html = join(keepIn ?? scratchFolder(), 'report.html');
await watchdog.report({ html });
const browser = await launchChromium();
async function shoot(path, viewport, { fullPage = true, ...options } = {}) {
  const page = await browser.newPage({ viewport, ...options });
  await page.goto(pathToFileURL(html).href);
  await page.screenshot({ path, fullPage });
}
try {
  await shoot('docs/images/report.png', { width: 1280, height: 1690 }, { fullPage: false });
  if (keepIn) {
    await shoot(join(keepIn, 'desktop.png'), { width: 1248, height: 800 });
    await shoot(join(keepIn, 'dark.png'), { width: 1280, height: 800 }, { colorScheme: 'dark' });
    await shoot(join(keepIn, 'phone.png'), { width: 375, height: 2000 }, { isMobile: true, fullPage: false });
  }
} finally {
  await browser.close();
}
