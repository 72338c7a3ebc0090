import type { Alert, Alerts } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import type { Item } from '../model/heartbeat.ts';
import type { Log } from '../model/log.ts';
import type { ByTarget, Provider, Scope } from '../model/provider.ts';
import type { Store } from '../model/store.ts';
import type { Target } from '../model/target.ts';
import { type Duration, SECOND } from '../model/time.ts';
import { stoppedAt } from '../policy/stopped.ts';
import { PATIENT } from '../policy/window.ts';

export interface Engine {
  scopes: Scope[];
  store: Store;
  alerts: Alerts;
  log: Log;
  /** How an operator reaches this installation, as the start of a command line. */
  command: string;
}

export interface ScopeError {
  scope: string;
  message: string;
  /** The work was cut short, so doing it again may help. A failed action is retried by the next sweep instead. */
  unfinished?: boolean;
}

/** One check, or one runbook command, within one scope. */
export interface Run {
  engine: Engine;
  scope: Scope;
  deadline: Deadline;
  errors: ScopeError[];
  /** Announcements that wait for the end of the check, so that those with one cause make one message. */
  outbox: Alert[];
}

export function startRun(engine: Engine, scope: Scope, deadline: Deadline): Run {
  return { engine, scope, deadline, errors: [], outbox: [] };
}

export function reportError(run: Run, message: string, unfinished?: boolean): void {
  run.engine.log.error(message, { scope: run.scope.name });
  run.errors.push({ scope: run.scope.name, message, unfinished });
}

/** One bad target never stops the others. */
export async function isolated<T>(run: Run, subject: string, work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    reportError(run, `${subject}: ${messageOf(error)}`, true);
    return undefined;
  }
}

/** The first scope that matches a target owns it, even while that scope cannot list. */
export function isClaimedEarlier(engine: Engine, scope: Scope, target: Target): boolean {
  return engine.scopes.slice(0, engine.scopes.indexOf(scope)).some(({ provider }) => provider.matches(target));
}

export function owns({ engine, scope }: Pick<Run, 'engine' | 'scope'>, target: Target): boolean {
  return scope.provider.matches(target) && !isClaimedEarlier(engine, scope, target);
}

export const isOfUnknownScope = ({ scopes }: Engine, item: Item) => !scopes.some(({ name }) => name === item.scope);

/** No listing brings a stopped machine or an open action to a renamed scope, so they pass to the one that selects them. */
export function inherits(run: Run, item: Item): boolean {
  if (!isOfUnknownScope(run.engine, item)) return false;
  const isStopped = item.type === 'target' && stoppedAt(item) !== undefined;
  const target = isStopped ? item.target : item.decision.open?.members[0]?.target;
  return target !== undefined && owns(run, target);
}

export const BATCH_SIZE = 25;
/** For one call to a provider's API. */
export const CALL_TIME = 10 * SECOND;
export const ALERT_TIME = 20 * SECOND;
/** Kept back from every step, so that its outcome can be written. */
export const WRITE_TIME = 3 * SECOND;
export const LEASE_MARGIN = 2 * SECOND;
/** For the store, the provider's API and a probe's wait for its turn. */
const BOOKKEEPING = 20 * SECOND;

/** A look, a patient second look, an action, and the calls between them. */
export function checkDuration({ timing }: Pick<Provider, 'timing'>): Duration {
  return (1 + PATIENT) * timing.observe + timing.act + BOOKKEEPING;
}

/** One provider call, which settles in time even if the provider does not keep its word. */
export function call<T>(
  run: Run,
  what: string,
  work: (deadline: Deadline) => Promise<T>,
  allowed = CALL_TIME,
): Promise<T> {
  const outer = run.deadline.leaving(WRITE_TIME).atMost(allowed + WRITE_TIME);
  // The provider's own deadline falls first, so that its more telling error wins.
  return outer.run(what, () => work(outer.leaving(WRITE_TIME / 3)));
}

/** A call's answer for each target. Where it failed, or left a target out, `otherwise` makes one from the reason. */
export async function answersOf<T>(
  asking: Promise<ByTarget<T> | undefined> | false,
  otherwise: (message: string) => T,
): Promise<(id: string) => T> {
  try {
    const answers = asking ? await asking : undefined;
    return (id) => answers?.get(id) ?? otherwise('the provider gave no answer for it');
  } catch (error) {
    return () => otherwise(messageOf(error));
  }
}
