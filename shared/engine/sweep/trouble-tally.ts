import type { Alert, AlertTarget } from '../../model/alert.ts';
import { groupBy } from '../../model/collections.ts';
import type { Heartbeat } from '../../model/heartbeat.ts';
import type { Power } from '../../model/provider.ts';
import type { Alerted, ScopeRecord } from '../../model/records.ts';
import { audienceOf } from '../../model/target.ts';
import { digest } from '../../model/text.ts';
import { DAY, type Instant } from '../../model/time.ts';
import { owedAmong, type Trouble } from '../../policy/troubles.ts';
import { ALERT_TIME, reportError, type Run } from '../engine.ts';

const NAMED_FOR_ONE_OWNER = 100;
const MOST_NAMED = 500;
/** If the sweep that claimed an alert dies before sending it, another may send it after this long. */
const CLAIM_TIME = 3 * ALERT_TIME;

/** US dollars an hour for each, where that is known. Never rejects. */
export type Prices = (
  subjects: Pick<Heartbeat, 'scope' | 'target'>[],
  power?: Power,
) => Promise<(number | undefined)[]>;

interface Tally {
  troubles: Trouble[];
  count: number;
}

/** Collects one scope's troubles by cause, in bounded memory, and tells of each when it is new and then daily. */
export class TroubleTally {
  readonly #byCause = new Map<string, Tally>();

  add(trouble: Trouble): void {
    const key = `${trouble.kind} ${trouble.cause}`;
    const tally = this.#byCause.get(key) ?? { troubles: [], count: 0 };
    this.#byCause.set(key, tally);
    tally.count++;
    if (tally.troubles.push(trouble) > 2 * MOST_NAMED) tally.troubles = worthNaming(tally.troubles);
  }

  async raise(run: Run, prices: Prices | undefined): Promise<void> {
    await Promise.all(
      [...this.#byCause].map(([key, { troubles, count }]) =>
        raiseIfOwed(run, key, { troubles: worthNaming(troubles), count }, prices),
      ),
    );
  }
}

/** The newest, so that what prompted an alert is named in it. Owners take turns, so that one cannot crowd out another. */
function worthNaming(troubles: Trouble[]): Trouble[] {
  const newestFirst = troubles.toSorted((one, other) => other.since - one.since);
  return [...groupBy(newestFirst, ({ target }) => audienceOf(target)).values()]
    .flatMap((own) => own.slice(0, NAMED_FOR_ONE_OWNER).map((trouble, turn) => ({ trouble, turn })))
    .sort((one, other) => one.turn - other.turn)
    .slice(0, MOST_NAMED)
    .map(({ trouble }) => trouble);
}

const nameOf = ({ target }: Trouble) => digest(target?.id ?? '');

function toldTimes({ at, named = [], namedAt = [] }: Alerted): Map<string, Instant> {
  return new Map(named.map((name, index) => [name, namedAt[index] ?? at]));
}

async function raiseIfOwed(run: Run, key: string, { troubles, count }: Tally, prices?: Prices): Promise<void> {
  const { engine, scope, deadline } = run;
  const now = deadline.clock.now();
  let owed: Trouble[] = [];
  const stamp = (record: ScopeRecord, at: Instant, toldAt: (trouble: Trouble) => Instant): ScopeRecord => {
    const last = record.alerted[key] ?? { at, newest: 0 };
    const fresh = new Map(owed.map((trouble) => [nameOf(trouble), toldAt(trouble)]));
    const current = new Set(troubles.map(nameOf));
    const earlier = [...toldTimes(last)]
      .filter(([name, when]) => !fresh.has(name) && (current.has(name) || now - when < DAY))
      .sort(([one], [other]) => Number(current.has(other)) - Number(current.has(one)));
    const told = [...fresh, ...earlier].slice(0, MOST_NAMED);
    const newest = Math.max(last.newest, ...owed.map(({ since }) => since));
    const alerted = { at, newest, named: told.map(([name]) => name), namedAt: told.map(([, when]) => when) };
    const recent = Object.entries(record.alerted).filter(([, each]) => now - each.at < 2 * DAY);
    return { ...record, alerted: { ...Object.fromEntries(recent), [key]: alerted } };
  };

  // The claim keeps overlapping sweeps from sending the same alert.
  const claimAt = now - DAY + CLAIM_TIME;
  await engine.store.update(
    'scope',
    scope.name,
    (record) => {
      const last = record?.alerted[key] ?? { at: 0, newest: -Infinity };
      if (owed.length > 0 && last.at === claimAt) return undefined;
      const told = toldTimes(last);
      const past = { newest: last.newest, toldAt: (trouble: Trouble) => told.get(nameOf(trouble)) };
      owed = record ? owedAmong(troubles, count === troubles.length, past, now) : [];
      return record && owed.length > 0 ? stamp(record, claimAt, () => claimAt) : undefined;
    },
    deadline,
  );
  const [first] = owed;
  if (!first) return;

  const { kind, cause, summary } = first;
  const targets = await withCosts(owed, prices);
  const alert: Alert = { kind, scope: scope.name, cause, summary, at: now, targets, omitted: count - owed.length };
  const { delivered, undelivered, errors } = await engine.alerts.send(alert, deadline.atMost(ALERT_TIME));
  if (!delivered) reportError(run, `the ${kind} alert was not delivered: ${errors.join('; ')}`);
  const wasDelivered = ({ target }: Trouble) => (target ? !undelivered.includes(target.id) : delivered);
  const toldAt = (trouble: Trouble) => (wasDelivered(trouble) ? now : 0);
  await engine.store.update('scope', scope.name, (record) => record && stamp(record, now, toldAt), deadline);
}

async function withCosts(troubles: Trouble[], prices: Prices | undefined): Promise<AlertTarget[]> {
  const subjects = troubles.flatMap(({ priced }) => priced ?? []);
  const costs = (await prices?.(subjects, troubles[0]?.power)) ?? [];
  const costOf = new Map(subjects.map(({ target }, index) => [target.id, costs[index]]));
  return troubles.flatMap(({ target }) => (target ? { ...target, hourlyCost: costOf.get(target.id) } : []));
}
