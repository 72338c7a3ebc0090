// What the lifecycle says: warnings and other alerts, lines on a machine's terminals, and the history.
import { type Alert, type AlertTarget, holdCommands } from '../../model/alert.ts';
import type { AuditEntry, AuditEvent } from '../../model/audit.ts';
import { groupBy } from '../../model/collections.ts';
import { messageOf } from '../../model/errors.ts';
import type { Cause } from '../../model/heartbeat.ts';
import type { Action } from '../../model/target.ts';
import { formatInstant, HOUR, type Instant } from '../../model/time.ts';
import type { Answer, Mention, Notice, Question } from '../../policy/effects.ts';
import { ALERT_TIME, reportError, type Run, WRITE_TIME } from '../engine.ts';
import { call } from '../observe.ts';

const DONE: Record<Action, string> = { stop: 'stopped', terminate: 'terminated', delete: 'deleted' };
const UNDERWAY: Record<Action, string> = { stop: 'Stopping', terminate: 'Terminating', delete: 'Deleting' };
const SUGGESTED_HOLD = 8 * HOUR;

type Step = 'warned' | 'acted' | 'confirmed';

function summaryOf(step: Step, cause: Cause, action: Action): string {
  const why = cause === 'reap' ? 'reaped by an operator' : cause;
  switch (step) {
    case 'warned':
      return `Last call (${why}): will be ${DONE[action]} unless held${cause === 'expired' ? '' : ' or back at work'}.`;
    case 'acted':
      return `${UNDERWAY[action]} now (${why}).`;
    case 'confirmed':
      return `Confirmed ${DONE[action]} (${why}).`;
  }
}

function alertFor(run: Run, step: Step, notice: Notice, actAt?: Instant): Alert {
  const { cause, action } = notice;
  const targets = [entryFor(run, step, notice, actAt)];
  const summary = summaryOf(step, cause, action);
  return {
    kind: step,
    scope: run.scope.name,
    cause: `${cause} ${action}`,
    summary,
    at: run.deadline.clock.now(),
    targets,
  };
}

function entryFor(run: Run, step: Step, { target, action, reasons, note, seen }: Notice, actAt?: Instant): AlertTarget {
  const remains =
    step === 'confirmed' && target.stillBills?.length && `Still billing: ${target.stillBills.join(', ')}.`;
  const closes = step === 'warned' && seen?.closes?.length && `This will close: ${seen.closes.join('; ')}.`;
  return {
    id: target.id,
    name: target.name,
    owner: target.owner,
    group: target.group?.name,
    reasons,
    action,
    actAt,
    work: seen?.work?.length ? seen.work : undefined,
    moreWork: seen?.moreWork,
    workReason: seen?.workReason,
    note: [remains, note, closes].filter(Boolean).join(' ') || undefined,
    holdWith:
      step === 'warned'
        ? holdCommands(run.engine.command, target, actAt ?? run.deadline.clock.now(), SUGGESTED_HOLD)
        : undefined,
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
    const { note, holdWith = [] } = entryFor(run, 'warned', notice, actAt);
    const due = `lastcall: this machine is due for a ${action} at ${formatInstant(actAt)}: ${reasons[0] ?? ''}.`;
    const text = [due, ...(note ? [note] : []), 'To keep it, run one of:', ...holdWith].join('\n');
    const look = { target, pair: false, patience: 1, hostKey: seen?.hostKey };
    try {
      await call(run, 'writing to its terminals', (by) => tell(look, text, by), provider.timing.observe);
    } catch (error) {
      run.engine.log.warn(`${target.name}: ${messageOf(error)}`, { scope: run.scope.name });
    }
  };
  await Promise.all(about.filter(({ seen }) => seen?.contact === 'answered').map(tellOne));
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

export function audit(run: Run, event: AuditEvent, episode: string, mentions: Mention[], by?: string): Promise<void> {
  const at = run.deadline.clock.now();
  const entries = mentions.map(({ target, cause, action, blockedBy, verdict, reasons }): AuditEntry => {
    const { id, name, owner, group, otherGroups } = target;
    const scope = run.scope.name;
    return {
      id: `${event} ${episode} ${id}`,
      at,
      event,
      scope,
      target: id,
      name,
      group: group?.id,
      otherGroups: otherGroups?.map((other) => other.id),
      owner,
      cause,
      action,
      blockedBy,
      verdict,
      reasons,
      by,
    };
  });
  return entries.length > 0 ? run.engine.store.audit(entries, run.deadline) : Promise.resolve();
}
