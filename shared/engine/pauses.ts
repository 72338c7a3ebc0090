// Which pauses stand, and what happens to one with no command: it passes to a renamed scope, or runs out.
import type { Alert } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import type { Pause } from '../model/records.ts';
import { lasts, pausedBy, signed } from '../policy/rules/objections.ts';
import { ALERT_TIME, type Engine } from './engine.ts';

export const pauseKey = (scope?: string) => (scope === undefined ? 'all' : `scope:${scope}`);
export const SCOPE_NAMES = 'all';

/** `scopes` are all those in the config. */
export type Configured = Pick<Engine, 'store'> & { scopes: { name: string }[] };

export const lastToEnd = (pauses: Pause[]) =>
  pauses.toSorted((one, other) => (other.until ?? Number.MAX_VALUE) - (one.until ?? Number.MAX_VALUE))[0];

/**
 * The general pause and each scope's own, ended or not. A scope that the last sweep did not know may be a paused one under a
 * new name, so it inherits the pause of any that has left the config, unless it has been paused or resumed itself since.
 */
export async function readPauses({ store, scopes }: Configured, deadline: Deadline, only?: string) {
  const names = scopes.map(({ name }) => name);
  const wanted = only === undefined ? names : [only];
  const [known, stored] = await Promise.all([
    store.records('scopeNames', [SCOPE_NAMES], deadline),
    store.records('pause', [undefined, ...wanted].map(pauseKey), deadline),
  ]);
  const former = known.get(SCOPE_NAMES)?.names ?? [];
  const storedFor = (name?: string) => stored.get(pauseKey(name));
  const heirs = wanted.filter((name) => !former.includes(name));
  const gone = heirs.length > 0 ? former.filter((name) => !names.includes(name)) : [];
  const left =
    gone.length > 0 ? lastToEnd([...(await store.records('pause', gone.map(pauseKey), deadline)).values()]) : undefined;
  const inherited = heirs.flatMap((scope) =>
    lasts(left, deadline.clock.now()) && !lasts(storedFor(scope), left.since) ? { ...left, scope } : [],
  );
  for (const pause of inherited) stored.set(pauseKey(pause.scope), pause);
  return { pauses: [undefined, ...wanted].flatMap((name) => storedFor(name) ?? []), inherited, former };
}

export async function reviewPauses({ store, scopes, alerts }: Engine, deadline: Deadline): Promise<void> {
  const { pauses, inherited, former } = await readPauses({ store, scopes }, deadline);
  const names = scopes.map(({ name }) => name);
  for (const pause of inherited) {
    const inherit = (own?: Pause) => (lasts(own, pause.since) ? undefined : pause);
    await store.update('pause', pauseKey(pause.scope), inherit, deadline);
  }
  // The old name is forgotten only a sweep later, or a check that reads both records just now could find the pause under neither.
  if (inherited.length === 0 && former.join() !== names.join()) {
    await store.update('scopeNames', SCOPE_NAMES, () => ({ names }), deadline);
  }

  const at = deadline.clock.now();
  const details = pauses.filter((pause) => lasts(pause, at)).map((pause) => `But ${pausedBy(pause)}`);
  for (const pause of pauses.filter(({ alertAtEnd, until = Infinity }) => alertAtEnd && until <= at)) {
    const { scope, until } = pause;
    const summary = `The pause${signed(pause)} has run out. Each action now needs a fresh warning.`;
    const alert: Alert = { kind: 'resumed', scope, cause: 'ran out', summary, at, targets: [], details };
    if (!(await alerts.send(alert, deadline.atMost(ALERT_TIME))).delivered) continue;
    const alerted = (stored?: Pause) =>
      stored && stored.until === until ? { ...stored, alertAtEnd: undefined } : undefined;
    await store.update('pause', pauseKey(scope), alerted, deadline);
  }
}
