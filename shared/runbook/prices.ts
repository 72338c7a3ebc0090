import pLimit from 'p-limit';
import { CALL_TIME } from '../engine/engine.ts';
import type { Prices } from '../engine/sweep/trouble-tally.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Power, Price, Provider } from '../model/provider.ts';
import type { Records } from '../model/records.ts';
import { DAY, type Duration, HOUR, type Instant, SECOND } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import type { Quote } from '../report/money.ts';
import { isoTime } from '../report/view.ts';
import type { CommandContext } from './installation.ts';

/** What one command may spend on all its lookups, besides what a slow price list needs. */
export const LOOKUP_TIME = 5 * SECOND;
const LIFETIMES = { listed: 7 * DAY, fluctuating: HOUR, none: DAY, failure: HOUR };
/** While lookups fail, the last price stands in for this long. */
const OLDEST_PRICE = 30 * DAY;
const LOOKUPS_AT_ONCE = 4;

type Cached = Records['price'];
type Priceable = Pick<Heartbeat, 'scope' | 'target'>;

export const isUnpriced = ({ target }: Priceable) => TRAITS[target.kind].pricedBy === 'nobody';

interface Lookup {
  key: string;
  /** The time that its price list needs, if that is more than usual. */
  needs?: Duration;
  ask: (deadline: Deadline) => Promise<Price | undefined> | undefined;
}

/** Prices for one command. Each key is asked for once, and nothing here rejects. */
export class PriceBook {
  readonly #context: CommandContext;
  readonly #stores: boolean;
  readonly #known = new Map<string, Cached | undefined>();
  #timeLeft: Duration;
  #extraGiven: Duration = 0;
  #providers: Map<string, Provider> | undefined;
  #trouble: string | undefined;

  /** Only a command that writes anyway `stores` what it looked up. */
  constructor(context: CommandContext, { stores = false, lookupTime = LOOKUP_TIME } = {}) {
    this.#context = context;
    this.#stores = stores;
    this.#timeLeft = lookupTime;
  }

  /** Makes `quote` ready for these. */
  async load(subjects: Priceable[], power: Power = 'running'): Promise<void> {
    const instances = subjects.filter(({ target }) => TRAITS[target.kind].pricedBy === 'provider');
    if (instances.length === 0 || this.#trouble !== undefined) return;
    const { installation, deadline } = this.#context;
    try {
      const { scopes, store } = await deadline
        .atMost(CALL_TIME)
        .run('opening the providers', () => installation.engine());
      this.#providers ??= new Map(scopes.map(({ name, provider }) => [name, provider]));
      const wanted = new Map<string, Lookup>();
      for (const lookup of instances.flatMap((subject) => this.#lookupFor(subject, power) ?? [])) {
        if (!this.#known.has(lookup.key)) wanted.set(lookup.key, lookup);
      }
      if (wanted.size === 0) return;
      const cached = await store.records('price', [...wanted.keys()], deadline.atMost(CALL_TIME));
      for (const key of wanted.keys()) this.#known.set(key, cached.get(key));
      const due = [...wanted.values()].filter(({ key }) => !isFresh(cached.get(key), deadline.clock.now()));
      const fresh = await this.#lookUp(due);
      for (const [key, record] of fresh) this.#known.set(key, record);
      if (!this.#stores) return;
      const writing = deadline.atMost(CALL_TIME);
      await Promise.allSettled(fresh.map(([key, record]) => store.update('price', key, () => record, writing)));
    } catch (error) {
      this.#trouble = `prices could not be read: ${messageOf(error)}`;
    }
  }

  quote(subject: Priceable, power: Power = 'running'): Quote {
    const { installation, deadline } = this.#context;
    const { kind, settings } = subject.target;
    const { pricedBy, onlyReported } = TRAITS[kind];
    const own = isUnpriced(subject) ? undefined : settings.hourlyCost;
    if (own !== undefined && power === 'running') return { hourly: own, source: 'its own hourly cost' };
    const key = this.#lookupFor(subject, power)?.key;
    const record = key === undefined ? undefined : this.#known.get(key);
    if (record?.price && deadline.clock.now() - record.at < OLDEST_PRICE) {
      return { hourly: record.price.hourly, source: record.price.source, pricedAt: isoTime(record.at) };
    }
    if (isUnpriced(subject)) return { whyUnknown: 'it has no price of its own' };
    const hourly = installation.config.scopes.find((scope) => scope.settings.name === subject.scope)?.hourlyCost;
    if (hourly !== undefined && power === 'running' && !onlyReported)
      return { hourly, source: 'hourlyCost in the config' };
    if (record?.failure) return { whyUnknown: `the lookup failed: ${record.failure.message}` };
    if (pricedBy === 'provider' && this.#trouble !== undefined) return { whyUnknown: this.#trouble };
    const isPending = key !== undefined && (!record || record.price !== undefined);
    if (isPending) return { whyUnknown: 'it has not been looked up yet' };
    const setting = subject.target.gpus ? 'workloads.nodeHourlyCost' : "the scope's hourlyCost";
    return { whyUnknown: `no price is listed${power === 'running' ? `; set ${setting}` : ''}` };
  }

  /** Equal for targets whose prices change together. */
  keyOf(subject: Priceable): string {
    const { id, settings } = subject.target;
    return `${subject.scope} ${settings.hourlyCost === undefined ? (this.#lookupFor(subject, 'running')?.key ?? '') : id}`;
  }

  #lookupFor({ scope, target }: Priceable, power: Power): Lookup | undefined {
    const provider = this.#providers?.get(scope);
    const needs = provider?.timing.price;
    if (power === 'stopped') {
      const key = `stopped:${target.id}:${target.life}`;
      return provider?.stoppedPrice && { key, needs, ask: (deadline) => provider.stoppedPrice?.(target, deadline) };
    }
    try {
      const key = provider?.priceKey?.(target);
      return key === undefined ? undefined : { key, needs, ask: (deadline) => provider?.price?.(target, deadline) };
    } catch {
      // Another provider listed it, under a scope name that has been reused since.
      return undefined;
    }
  }

  async #lookUp(due: Lookup[]): Promise<[string, Cached][]> {
    const needed = due.reduce((most, { needs = 0 }) => Math.max(most, needs), 0);
    const extra = Math.max(0, Math.min(needed, this.#context.deadline.remaining / 4) - this.#extraGiven);
    this.#extraGiven += extra;
    const deadline = this.#context.deadline.atMost(this.#timeLeft + extra);
    if (deadline.expired) return [];
    const results = await pLimit(LOOKUPS_AT_ONCE).map(due, async ({ key, ask }) => {
      const at = deadline.clock.now();
      try {
        const price = await deadline.run('the price lookup', async () => ask(deadline));
        return { key, record: { at, price }, answered: true };
      } catch (error) {
        const record = { at, ...this.#known.get(key), failure: { at, message: messageOf(error).slice(0, 300) } };
        return { key, record, cutOff: deadline.expired };
      }
    });
    this.#timeLeft = deadline.remaining;
    // A price list that answers was only asked too much at once, and the next sweep goes on with the rest.
    const answers = results.some(({ answered }) => answered);
    return results.filter(({ cutOff }) => !(answers && cutOff)).map(({ key, record }) => [key, record]);
  }
}

/** For a sweep's alerts. */
export function hourlyPrices(context: CommandContext): Prices {
  return async (subjects, power) => {
    const book = new PriceBook(context, { stores: true });
    await book.load(subjects, power);
    return subjects.map((subject) => book.quote(subject, power).hourly);
  };
}

function isFresh(record: Cached | undefined, now: Instant): boolean {
  if (!record) return false;
  const { price, failure } = record;
  const kind = failure ? 'failure' : !price ? 'none' : price.fluctuates ? 'fluctuating' : 'listed';
  return Math.abs(now - (failure ?? record).at) < LIFETIMES[kind];
}
