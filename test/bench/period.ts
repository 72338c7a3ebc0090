// `lastcall report` over 13 months, on the embedded store, whose server runs in the measured process. The rows are made up.
import { join } from 'node:path';
import { dateOf, startOfDay } from '../../shared/model/ledger.ts';
import { DAY, HOUR } from '../../shared/model/time.ts';
import { auditFormat, encode } from '../../shared/store/format.ts';
import { itemRow } from '../../shared/store/items.ts';
import { openStore } from '../../shared/store/open.ts';
import { configFolder } from '../rig/cli.ts';
import { rawEmbeddedTable } from '../store/raw-table.ts';
import { entry, heartbeat, instance, testTime, times } from '../store/samples.ts';
import { amount, atMost, note } from './figures.ts';
import { measureCli } from './processes.ts';

const [TARGETS, OWNERS, TEAMS, DAYS] = [10_000, 500, 25, 397];

async function seed(path, now) {
  const [store, raw, { deadline }] = [await openStore({ path }), rawEmbeddedTable(path), testTime(now)];
  const whose = (n) => ({ owner: `owner-${n % OWNERS}`, team: `team-${n % TEAMS}` });
  const targets = times(TARGETS, (n) => ({ ...instance(n), ...whose(n), kind: 'host' }));
  const spans = [3, 2, 1].map((back) => ({ kind: 'idle', from: now - back * DAY, to: now - back * DAY + 5 * HOUR }));
  const timeline = times(24, (k) => [now - (24 - k) * HOUR, k % 2 ? 'idle' : 'busy']);
  await raw.put(
    targets.map((target) => itemRow(heartbeat(target.id, { target, spans, timeline, observedAt: now }), now)),
  );
  await raw.put(
    targets.map(({ id, name }, n) => ({
      pk: 'audit',
      sk: `${String(now - n * 1000).padStart(15, '0')}#0#0`,
      ...encode(
        id,
        auditFormat,
        entry(id, now - n * 1000, { event: n % 3 ? 'warned' : 'confirmed', target: id, name }),
      ),
    })),
  );
  const today = startOfDay(now);
  for (let day = today - DAYS * DAY; day < today - DAY; day += DAY) {
    const some = () => [Math.round(Math.random() * 400 * HOUR), 0, Math.random() * 1000];
    const totals = () => ({
      scope: 'gpu-dev',
      stops: 9,
      saved: some(),
      stillBilled: some(),
      wasted: some(),
      blocked: some(),
    });
    const record = { through: day + DAY, rows: times(OWNERS, (n) => ({ ...whose(n), ...totals() })), trials: [] };
    await store.update('day', dateOf(day), () => record, deadline());
  }
  const head = { startedAt: today - DAYS * DAY, through: today - DAY, sweptAt: now, prices: {} };
  await store.update('ledger', 'all', () => head, deadline());
  raw.close();
  await store.close();
}

export default async function period() {
  const scope = { name: 'gpu-dev', mode: 'enforce', hourlyCost: 3, hosts: { list: [] } };
  const cwd = configFolder({ store: { path: 'store' }, scopes: [scope] });
  await seed(join(cwd, 'store'), Date.now());
  for (const [what, files] of [
    ['the totals', []],
    ['the page and the CSV', ['--html', 'r.html', '--csv', 'r.csv']],
  ]) {
    const { json, stderr, ...used } = await measureCli(['report', '--since', `${DAYS}d`, '--json', ...files], { cwd });
    const { days, owners } = json?.savings ?? {};
    if (days?.length !== DAYS + 1 || owners.length !== OWNERS || json.errors.length > 0) {
      throw new Error(`the report is not whole: ${JSON.stringify(json?.errors)} ${stderr}`);
    }
    atMost(`${what}, time`, used.seconds, 10, { unit: 's' });
    atMost(`${what}, peak memory`, (used.peakMiB * 2 ** 20) / 1e6, 500, { unit: 'MB' });
    note(`${amount(used.cpuSeconds, 's')} of CPU; the reply is ${amount(JSON.stringify(json).length / 1e3, 'KB')}`);
  }
}
