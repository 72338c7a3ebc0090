// What the lifecycle says: warnings and other alerts, lines on a machine's terminals, and the history.
import { type Alert, type AlertTarget, holdCommands } from '../../model/alert.ts';
import type { AuditEntry, AuditEvent } from '../../model/audit.ts';
import { groupBy } from '../../model/collections.ts';
import { messageOf } from '../../model/errors.ts';
import type { Cause } from '../../model/heartbeat.ts';
import { toldOf, toldOfStop } from '../../model/link.ts';
import { type Action, DONE, freesText, fullName, gpusFreed, identityOf } from '../../model/target.ts';
import { formatDuration, formatInstant, HOUR, type Instant } from '../../model/time.ts';
import type { Answer, Mention, Notice, Question } from '../../policy/effects.ts';
import { TRAITS } from '../../policy/kinds.ts';
import { keepOffer } from '../../policy/rules/objections.ts';
import { ALERT_TIME, call, reportError, type Run, WRITE_TIME } from '../engine.ts';

const UNDERWAY: Record<Action, string> = { stop: 'Stopping', terminate: 'Terminating', delete: 'Deleting' };
const SUGGESTED_HOLD = 8 * HOUR;

type Step = 'warned' | 'withdrawn' | 'acted' | 'confirmed' | 'blocked';

function summaryOf(step: Step, cause: Cause, action: Action): string {
  const why = cause === 'reap' ? 'reaped on request' : cause;
  switch (step) {
    case 'warned':
      return `Last call (${why}): will be ${DONE[action]} unless held${cause === 'expired' ? '' : ' or back at work'}.`;
    case 'withdrawn':
      return `No longer to be ${DONE[action]} (${why}). A new warning comes first if that changes.`;
    case 'acted':
      return `${UNDERWAY[action]} now (${why}).`;
    case 'confirmed':
      return `Confirmed ${DONE[action]} (${why}).`;
    case 'blocked':
      return `Not ${DONE[action]} (${why}): beforeStop has failed, so it is kept and still bills.`;
  }
}

function alertFor(run: Run, step: Step, notice: Notice, actAt?: Instant): Alert {
  const { cause, action } = notice;
  return {
    kind: step,
    scope: run.scope.name,
    cause: step === 'blocked' ? 'hook-failed' : `${cause} ${action}`,
    summary: summaryOf(step, cause, action),
    at: run.deadline.clock.now(),
    targets: [entryFor(run, step, notice, actAt)],
  };
}

function entryFor({ engine, scope, deadline }: Run, step: Step, notice: Notice, actAt?: Instant): AlertTarget {
  const { target, cause, action, reasons, note, seen } = notice;
  const now = deadline.clock.now();
  const remains =
    step === 'confirmed' && target.stillBills?.length && `Still billing: ${target.stillBills.join(', ')}.`;
  const closes = step === 'warned' && seen?.closes?.length && `This will close: ${seen.closes.join('; ')}.`;
  const gpus = step === 'warned' || step === 'confirmed' ? gpusFreed(target) : undefined;
  return {
    ...identityOf(target),
    group: target.group?.name,
    reasons,
    action: step === 'withdrawn' ? undefined : action,
    actAt,
    work: seen?.work?.length ? seen.work : undefined,
    moreWork: seen?.moreWork,
    workReason: seen?.workReason,
    note: [remains, note, closes, gpus && `The pause ${freesText(gpus)}.`].filter(Boolean).join(' ') || undefined,
    ...(step === 'warned' && { holdWith: holdCommands(engine.command, target, actAt ?? now, SUGGESTED_HOLD) }),
    ...(step === 'warned' && seen && { ...keepOffer(seen, cause, scope.policy), told: toldOf(seen, action) }),
    ...(step === 'confirmed' && action === 'stop' && scope.provider.start && { told: toldOfStop(target, now) }),
  };
}

function merged(alerts: Alert[]): Alert[] {
  return [...groupBy(alerts, ({ kind, cause }) => `${kind} ${cause}`).values()].map((same) => ({
    ...same[0],
    targets: same.flatMap(({ targets }) => targets),
  }));
}

/** Sends one warning for each cause, and tells for which targets it was not delivered. */
export async function warn(run: Run, asked: { question: Question<'warn'> }[]): Promise<Answer<'warn'>[]> {
  const alerts = asked.flatMap(({ question: { about, actAt } }) =>
    about.map((each) => alertFor(run, 'warned', each, actAt)),
  );
  const deadline = run.deadline.leaving(WRITE_TIME).atMost(ALERT_TIME);
  const deliveries = await Promise.all(merged(alerts).map((alert) => run.engine.alerts.send(alert, deadline)));
  const failed = deliveries.filter(({ delivered }) => !delivered);
  for (const why of new Set(failed.map(({ errors }) => errors.join('; ')))) {
    reportError(run, `the warning was not delivered: ${why}`);
  }
  const undelivered = new Set(failed.flatMap((delivery) => delivery.undelivered));
  return asked.map(() => ({ undelivered }));
}

/** A courtesy beside the warning: it neither counts as delivery nor holds anything up by failing. */
export async function tellTerminals(run: Run, about: Notice[], actAt: Instant | undefined): Promise<void> {
  const { provider } = run.scope;
  const tell = provider.tell?.bind(provider);
  if (!tell || actAt === undefined) return;
  const tellOne = async (notice: Notice) => {
    const { target, action, reasons, seen } = notice;
    const { note, holdWith = [], keepWith, keepFor = 0 } = entryFor(run, 'warned', notice, actAt);
    const due = `lastcall: this ${TRAITS[target.kind].noun ?? 'machine'} is due for a ${action} at ${formatInstant(actAt)}: ${reasons[0] ?? ''}.`;
    const keep = keepWith && `To keep it for ${formatDuration(keepFor)}, run here: ${keepWith}`;
    const text = [due, keep, note, 'To hold it, run one of:', ...holdWith].filter(Boolean).join('\n');
    const look = { target, pair: false, patience: 1, hostKey: seen?.hostKey };
    try {
      await call(run, 'writing to its terminals', (by) => tell(look, text, by), provider.timing.observe);
    } catch (error) {
      run.engine.log.warn(`${fullName(target)}: ${messageOf(error)}`, { scope: run.scope.name });
    }
  };
  const reachable = about.filter(
    ({ target, seen }) => seen?.contact === 'answered' || TRAITS[target.kind].reachedByApi,
  );
  await Promise.all(reachable.map(tellOne));
}

/** It waits for the end of the check, so that those with one cause make one message. */
export function announce(run: Run, step: Step, about: Notice[]): void {
  run.outbox.push(...about.map((notice) => alertFor(run, step, notice)));
}

/** These say what has already happened, so a failure to deliver them changes nothing; the sinks log it. */
export async function sendOutbox(run: Run): Promise<void> {
  for (const alerts of groupBy(merged(run.outbox.splice(0)), ({ kind }) => kind).values()) {
    await Promise.all(alerts.map((alert) => run.engine.alerts.send(alert, run.deadline.atMost(ALERT_TIME))));
  }
}

export function audit(
  run: Run,
  event: AuditEvent,
  episode: string,
  mentions: Mention[],
  operator?: string,
): Promise<void> {
  const at = run.deadline.clock.now();
  const entries = mentions.map((mention): AuditEntry => {
    const { target, cause, action, blockedBy, verdict, gap, reasons, by = operator } = mention;
    const { id, name, label, owner, team, group, otherGroups } = target;
    const groups = { group: group?.id, otherGroups: otherGroups?.map((other) => other.id) };
    const about = { scope: run.scope.name, target: id, name, label, ...groups, owner, team };
    const what = { cause, action, blockedBy, verdict, gap, reasons, by };
    return { id: `${event} ${episode} ${id}`, at, event, ...about, ...what };
  });
  return entries.length > 0 ? run.engine.store.audit(entries, run.deadline) : Promise.resolve();
}
