// What `beforeStop` means for an action: who runs it, when it has failed, and how long a failure keeps the machine.
import type { Decision, Heartbeat, OpenAction, OpenMember } from '../model/heartbeat.ts';
import type { HookState } from '../model/provider.ts';
import { type Block, fullName } from '../model/target.ts';
import { digest } from '../model/text.ts';
import { DAY, type Duration, formatDuration, MINUTE } from '../model/time.ts';
import type { Notice } from './effects.ts';
import { TRAITS } from './kinds.ts';
import type { Situation } from './rules/objections.ts';

/** The machine ends an overrun itself, and its word has the last lines. */
const TIME_TO_REPORT = MINUTE;

type Failure = Decision['hookFailure'];

/** A pod that never started, or has finished, has nothing to save and nowhere to run it. */
export function needsHook({ target, verdict }: Heartbeat, { rules }: Situation): boolean {
  const runs = verdict !== 'pending' && verdict !== 'orphaned';
  return rules.beforeStop !== undefined && TRAITS[target.kind].machine === true && runs;
}

export const awaitsHook = ({ hook }: OpenMember) => hook !== undefined && !hook.over;

export function hookVerdict(member: OpenMember, seen: HookState, open: OpenAction, { rules, now }: Situation) {
  const { timeout = 0 } = rules.beforeStop ?? {};
  const startedAt = member.hook?.startedAt ?? (seen.state === 'cannot-tell' ? undefined : now);
  const isLate = now > (startedAt === undefined ? open.startedAt : startedAt + TIME_TO_REPORT) + timeout;
  const failure = seen.state === 'failed' ? seen.message : isLate ? whyOverdue(seen, timeout) : undefined;
  const over = seen.state === 'finished' || failure !== undefined;
  return { member, hook: { startedAt, over }, failure, rebooted: seen.state === 'rebooted' };
}

function whyOverdue(seen: HookState, timeout: Duration): string | undefined {
  if (seen.state === 'cannot-tell') return `beforeStop could not be run or followed: ${seen.message}`;
  return seen.state === 'running' ? `beforeStop is still running after ${formatDuration(timeout)}` : undefined;
}

const settingsOf = ({ rules }: Situation) => digest(JSON.stringify(rules.beforeStop ?? ''));

export function failureOf([first]: Notice[], situation: Situation): Failure {
  const message = `${first ? fullName(first.target) : ''}: ${first?.reasons.join('; ') ?? ''}`;
  return { at: situation.now, hook: settingsOf(situation), message };
}

/** The next try comes a day later, with a new warning, or as soon as the hook is changed. */
export function standingFailure({ hookFailure }: Decision, situation: Situation): Failure {
  const stands = hookFailure?.hook === settingsOf(situation) && situation.now - hookFailure.at < DAY;
  return stands ? hookFailure : undefined;
}

export function hookBlocks(failure: Failure): Block[] {
  return failure ? [{ code: 'hook-failed', message: failure.message }] : [];
}
