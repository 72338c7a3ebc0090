// The only code that moves a target or group between steps. It is pure: the engine runs the effects, and feeds the
// answer to each question back as the next event.
//
//   watching ──due──► warn ──► warned ──warnFor──► look ──► acting: hook, look, call ──confirm──► confirmed
//      ▲                         │                  │                    │  ▲
//      └────── work, a new life, a hold or pause ───┴────────────────────┘  └─ look, call again
//
// A wake leads back to `watching` from any step, and from `confirmed` by a start.
import type { AuditEvent } from '../model/audit.ts';
import type { Decision, Heartbeat, OpenAction, OpenMember, Warning } from '../model/heartbeat.ts';
import type { Outcome } from '../model/provider.ts';
import { type Action, type Block, fullName, type Json, type Target } from '../model/target.ts';
import { digest } from '../model/text.ts';
import { DAY, HOUR, type Instant } from '../model/time.ts';
import { rehearseBlocks } from './blocked-history.ts';
import type {
  Answered,
  Effect,
  Event,
  Mention,
  Notice,
  Purpose,
  Question,
  ReapRequest,
  Refusal,
  Standing,
  WakeRequest,
} from './effects.ts';
import { awaitsHook, failureOf, hookBlocks, hookVerdict, needsHook, standingFailure } from './hook.ts';
import { TRAITS } from './kinds.ts';
import {
  adviseOnRelative,
  adviseRetry,
  mayStillTakeEffect,
  reapLasts,
  type RetryAdvice,
  tooSoonToRetry,
} from './retry.ts';
import {
  keptBy,
  keptUntil,
  reprievedUntil,
  scopeBlocks,
  signed,
  type Situation,
  wantedBlocks,
} from './rules/objections.ts';
import { hasWork, mayBeWorking } from './rules/reasons.ts';
import { isDueToWake, stoppedAt } from './stopped.ts';
import { changeSince } from './told.ts';
import {
  chooseAction,
  everyoneIn,
  type Intent,
  isIn,
  restarted,
  select,
  type Unit,
  verdictDue,
  veto,
  withRestarts,
} from './units.ts';
import { isEnded } from './window.ts';

export interface State extends Unit, Situation {
  reap?: ReapRequest;
  /** What kept a reap from happening. */
  refusedBy?: Block[];
  wake?: WakeRequest;
  /** Why a wake has to be tried again: the stop has yet to end. */
  waitsFor?: string;
  woken?: Target[];
  /** By member: why a call failed after it had been accepted. */
  lateFailures?: Record<string, string>;
}

export interface Move {
  state: State;
  /** Run in order, before the question is asked. */
  effects: Effect[];
  /** With none, the unit is stored and its lease released. */
  question?: Question;
}

export const WATCHING: Decision = { step: 'watching' };

export function step(state: State, event: Event): Move {
  switch (event.type) {
    case 'observed':
      return then(noteKeep(withRestarts(state, state.now)), begin);
    case 'reap':
      return beginReap({ ...state, reap: event.request });
    case 'wake':
      return beginWake({ ...state, wake: event.request, controls: event.controls });
    case 'start':
      return afterStart(state, event);
    case 'inspect':
      return proceed({ ...state, ...event.answer });
    case 'warn':
      return afterWarning(state, event);
    case 'look':
      return then(remember(state, event), (seen) => AFTER_LOOK[event.purpose](seen, event));
    case 'hook':
      return afterHook(state, event);
    case 'call':
      return afterCall(state, event);
    case 'confirm':
      return afterConfirmation(state, event);
    case 'close':
      return close(state, event);
  }
}

/** An open action outlives a life: only the provider can say whether the new life is its result. */
export function inNewLife(decision: Decision = WATCHING): Decision {
  return decision.open ? decision : { ...WATCHING, blockedInDryRun: decision.blockedInDryRun };
}

const move = (state: State, ...effects: Effect[]): Move => ({ state, effects });

const ask = (state: State, question: Question): Move => ({ state, effects: [], question });

const deciding = (state: State, changes: Partial<Decision>): State => ({
  ...state,
  decision: { ...state.decision, ...changes },
});

const audit = (event: AuditEvent, episode: string | number, about: Mention[]): Effect => ({
  type: 'audit',
  event,
  episode: String(episode),
  about,
});

function then(first: Move, next: (state: State) => Move): Move {
  const second = next(first.state);
  return { ...second, effects: [...first.effects, ...second.effects] };
}

function thenEach<T>(first: Move, items: T[], next: (state: State, item: T) => Move): Move {
  return items.reduce((sofar, item) => then(sofar, (state) => next(state, item)), first);
}

// ── Watch ──

/** By the machine's own check. A file that is touched again and again is entered about once an hour. */
function noteKeep(state: State): Move {
  const [member] = state.members;
  const keep = state.group ? undefined : member?.keep;
  if (!member || !keep || keep.until <= state.now || Math.abs(keep.until - (keep.noted ?? 0)) < HOUR)
    return move(state);
  return move(
    { ...state, members: [{ ...member, keep: { ...keep, noted: keep.until } }] },
    audit('kept', keep.stamp, [{ target: member.target, by: keep.by, reasons: [keptBy(keep)] }]),
  );
}

function begin(state: State): Move {
  const { group, members, decision } = state;
  if (decision.open) return confirm(state, 'retry');
  // A member's own item holds no decision: that lies in its group's.
  if (!group && members.some((member) => isEnded(member) || member.target.group)) {
    if (decision.step === 'confirmed') return move(state);
    return move({ ...state, decision: WATCHING }, ...rehearseBlocks(state).effects);
  }
  // Holds and protection can only spare a unit, so one that is not due without them costs no further request.
  const glance = plan(state, state);
  if (!glance.overdue) return adopt(state, glance);
  return ask(state, { type: 'inspect', protection: glance.intents.some(({ response }) => response !== 'alert') });
}

type Chosen = Intent & { action: Action };

interface Plan {
  /** `rehearse` is dry-run's stand-in for the three after it. */
  next: 'watch' | 'rehearse' | 'warn' | 'wait' | 'act';
  intents: Intent[];
  chosen: Chosen[];
  /** Whether it is due, so that holds and protection are worth reading. */
  overdue: boolean;
  decision: Decision;
}

/** What is next for a unit with no open action. After the second look, `only` holds the members that were looked at. */
export function plan(unit: Unit, situation: Situation, only?: ReadonlySet<string>): Plan {
  const { intents, overdue, ...selection } = select(unit, situation);
  const isPool = unit.group?.pool !== undefined;
  const chosen = selection.chosen.filter(
    (intent): intent is Chosen => intent.action !== undefined && (!isPool || !only || only.has(intent.member.id)),
  );
  const before = unit.decision;
  const hookFailure = intents.length > 0 ? standingFailure(before, situation) : undefined;
  const blocks = intents.length > 0 ? [...scopeBlocks(situation), ...selection.blocks, ...hookBlocks(hookFailure)] : [];
  const isBlocked = blocks.length > 0 || chosen.length === 0;
  const watching: Decision = {
    step: 'watching',
    intents: intents.map(({ member, cause, action, dueAt, blocks: own }) => ({
      id: member.id,
      cause,
      action,
      dueAt,
      blocks: isPool && own.length > 0 ? own : undefined,
    })),
    blocks,
    hookFailure,
    blockedSince: isBlocked && overdue ? (before.blockedSince ?? situation.now) : undefined,
  };
  const result = (next: Plan['next'], decision: Decision): Plan => ({ next, intents, chosen, overdue, decision });
  const covering = <W extends Warning>(warning: W | undefined) =>
    notCoveredBy(warning, chosen, situation).length === 0 ? warning : undefined;

  if (chosen.length === 0 || blocks.some(({ code }) => code !== 'dry-run')) return result('watch', watching);
  const warning = covering(isBlocked ? before.rehearsal : before.warning);
  const tooLate = warning ? undefined : blockAhead(chosen, situation);
  if (tooLate) return result('watch', { ...watching, blocks: [...blocks, tooLate] });
  if (isBlocked) return result('rehearse', { ...watching, rehearsal: warning });
  // Until the sink or the gate says otherwise, what blocked the last attempt is taken to have begun then.
  const unblocked = { ...watching, blockedSince: before.blockedSince };
  if (!warning) return result('warn', { ...unblocked, partWarning: before.partWarning });
  const actAt = actionTime(warning.at, chosen, situation);
  const warned: Decision = { ...unblocked, step: 'warned', warning, actAt };
  const isTime = actAt !== undefined && situation.now >= actAt;
  return isTime ? result('act', warned) : result('wait', { ...warned, blockedSince: undefined });
}

/** A warning must not promise what working hours will forbid. The action comes with the first sweep after its time. */
function blockAhead(chosen: Chosen[], situation: Situation): Block | undefined {
  const { now, rules } = situation;
  const wait = (actionTime(now, chosen, situation) ?? now) - now;
  const ahead = wait > 0 ? wait + rules.interval : 0;
  return chosen.flatMap(({ member, cause }) => wantedBlocks(member, cause, situation, ahead))[0];
}

function proceed(state: State): Move {
  const planned = plan(state, state);
  const { next, chosen } = planned;
  return then(adopt(state, planned), (adopted) => {
    if (next === 'rehearse') return rehearse(adopted, chosen);
    if (next === 'warn') return warn(adopted, chosen);
    return next === 'act' ? lookBeforeActing(adopted, chosen) : move(adopted);
  });
}

/** Takes over a plan's decision, and enters in the history what it ends. */
function adopt(state: State, planned: Plan): Move {
  const { next, decision } = planned;
  const { warning, rehearsal, intents = [] } = state.decision;
  const former = new Map(intents.map((intent) => [intent.id, intent]));
  const mentions = state.members.flatMap((member) => {
    const { cause, action, dueAt = 0 } = former.get(member.id) ?? {};
    return cause ? [{ member, target: member.target, cause, action, dueAt, reasons: member.reasons }] : [];
  });
  const { effects, blockedInDryRun } = rehearseBlocks(state, planned);
  if (warning && !decision.warning && next !== 'warn') {
    const [block] = decision.blocks ?? [];
    const why = ({ verdict, reasons }: Heartbeat) => (block ? [block.message] : [`it is ${verdict}`, ...reasons]);
    const about = mentions.map((mention) => ({ ...mention, reasons: why(mention.member) }));
    const covers = new Set(warning.covers);
    const told = about.flatMap(({ action, ...rest }) =>
      action && covers.has(coverOf({ ...rest, action }, state)) ? { ...rest, action } : [],
    );
    effects.push(audit('withdrawn', warning.at, about), { type: 'announce', step: 'withdrawn', about: told });
  }
  if (rehearsal?.recorded && !decision.rehearsal) {
    const backAtWork = mentions.filter(({ member, cause }) => hasWork(member) && member.verdict !== cause);
    const gap = rehearsal.recordedAt && state.now - rehearsal.recordedAt;
    const about = backAtWork.map((mention) => ({ ...mention, gap }));
    effects.push(audit('would-have-interrupted', rehearsal.at, about));
  }
  return move({ ...state, decision: { ...decision, blockedInDryRun } }, ...effects);
}

/** Dry-run keeps the same times as `enforce`, so that its history shows what arming would have done. */
function rehearse(state: State, chosen: Chosen[]): Move {
  const before = state.decision.rehearsal;
  const rehearsal: Decision['rehearsal'] = before ?? warningOf(chosen, state);
  const isTime = !rehearsal.recorded && state.now >= (actionTime(rehearsal.at, chosen, state) ?? Infinity);
  return move(
    deciding(state, { rehearsal: isTime ? { ...rehearsal, recorded: true, recordedAt: state.now } : rehearsal }),
    ...(before ? [] : [audit('would-warn', rehearsal.at, chosen.map(noticeOf))]),
    ...(isTime ? [audit('would-act', rehearsal.at, chosen.map(noticeOf))] : []),
  );
}

// ── Warn and wait ──

function warn(state: State, chosen: Chosen[]): Move {
  const { partWarning } = state.decision;
  const recent = partWarning && state.now - partWarning.at < DAY ? partWarning : undefined;
  const untold = notCoveredBy(recent, chosen, state);
  return ask(deciding(state, { partWarning: untold.length < chosen.length ? recent : undefined }), {
    type: 'warn',
    about: untold.map(noticeOf),
    actAt: actionTime(state.now, chosen, state),
    covers: new Map(chosen.map((intent) => [intent.member.id, coverOf(intent, state)])),
  });
}

/** The wait runs from the delivery to the last owner, not from the attempt. */
function afterWarning(state: State, { about, actAt, covers, answer: { undelivered } }: Answered<'warn'>): Move {
  const { now, decision } = state;
  const told = about.filter(({ target }) => !undelivered.has(target.id));
  const warning = { at: now, covers: [...covers].flatMap(([id, cover]) => (undelivered.has(id) ? [] : cover)) };
  const effects: Effect[] = [audit('warned', now, told), { type: 'tell-terminals', about: told, actAt }];
  const failed = about.find(({ target }) => undelivered.has(target.id));
  if (!failed) {
    const warned = deciding(state, { step: 'warned', warning, partWarning: undefined, blockedSince: undefined });
    // Some kinds do not wait, so the same check may go on to act.
    return then(move(warned, ...effects), proceed);
  }
  // Others read this block, so it names no sink.
  const message = `the warning was not delivered: no sink accepted it for ${fullName(failed.target)}; run: lastcall doctor`;
  const blocked = deciding(state, {
    blocks: [{ code: 'undelivered-warning', message }],
    blockedSince: decision.blockedSince ?? now,
    partWarning: warning.covers.length > 0 ? { ...warning, at: decision.partWarning?.at ?? now } : undefined,
  });
  return move(blocked, ...effects);
}

export function warningOf(chosen: Chosen[], situation: Situation): Warning {
  return { at: situation.now, covers: chosen.map((intent) => coverOf(intent, situation)) };
}

/** `dueAt` moves with the window, so work in between voids a warning, while an expiry's stays. */
function coverOf(
  { member, cause, action, dueAt }: Pick<Chosen, 'member' | 'cause' | 'action' | 'dueAt'>,
  { rules }: Situation,
): string {
  return digest(rules.name, member.id, member.target.life, member.firstSeenAt, cause, action, dueAt);
}

function notCoveredBy(warning: Warning | undefined, chosen: Chosen[], situation: Situation): Chosen[] {
  const covers = new Set(warning?.covers);
  const isCovered = (intent: Chosen) =>
    covers.has(coverOf(intent, situation)) &&
    (warning?.at ?? 0) >= keptUntil(intent.member, intent.cause) &&
    (warning?.at ?? 0) >= reprievedUntil(intent.member.target, situation.controls);
  return chosen.filter((intent) => !isCovered(intent));
}

function actionTime(warnedAt: Instant, chosen: Chosen[], { rules }: Situation): Instant | undefined {
  const waits = chosen.some(({ member, cause }) => TRAITS[member.target.kind].machine || cause === 'expired');
  const at = Math.max(warnedAt + (waits ? rules.policy.warnFor : 0), ...chosen.map(({ dueAt }) => dueAt));
  return at === Infinity ? undefined : at;
}

function noticeOf({ member, cause, action, reason, note }: Chosen): Notice {
  return { target: member.target, cause, action, note, reasons: [reason, ...member.reasons], seen: member };
}

// ── Look again ──

const AFTER_LOOK: Record<Purpose, (state: State, look: Answered<'look'>) => Move> = {
  act: actIfStillDue,
  retry: retryIfStillDue,
  reap: reapUnlessAtWork,
};

function lookBeforeActing(state: State, chosen: Chosen[]): Move {
  return ask(state, {
    type: 'look',
    purpose: 'act',
    members: chosen.map(({ member }) => member),
    whateverTheVerdict: chosen.every(({ cause }) => cause === 'expired'),
    relativesExcept: [],
  });
}

/** What the look found must outlast it, or the next check would take an interrupted window for a whole one. */
function remember(state: State, { answer }: Answered<'look'>): Move {
  const linked = answer.relatives.filter(({ heartbeat }) => !isIn(state, heartbeat.target));
  const fresh = new Map(answer.members.map((member) => [member.id, member]));
  const seen = {
    ...state,
    controls: answer.controls,
    members: state.members.map((member) => fresh.get(member.id) ?? member),
    linked: linked.flatMap(({ heartbeat, owned }) => (owned ? heartbeat : [])),
    vetoes: [
      ...state.vetoes,
      ...linked.flatMap(({ heartbeat, owned }) => (owned ? [] : veto(heartbeat.target, 'is outside this scope'))),
    ],
  };
  const before = new Map(everyoneIn(state).map((member) => [member.id, member]));
  const changed = everyoneIn(seen).filter(({ id, since, verdict }) => {
    const earlier = before.get(id);
    return earlier && (since > earlier.since || verdict !== earlier.verdict);
  });
  // A verdict that the provider dates, as `pending` is, comes back from every look with its old start.
  const current = withRestarts(seen, state.now);
  return restart({ ...seen, members: current.members, linked: current.linked }, changed, ({ since }) => since);
}

/** A member's own check may hold its lease and carry the old window on, so the group's item keeps the restart too. */
function restart(state: State, changed: Heartbeat[], at: (member: Heartbeat) => Instant): Move {
  if (changed.length === 0) return move(state);
  const times = new Map(changed.map((member) => [member.id, at(member)]));
  const members = state.members.map((member) => restarted(member, times.get(member.id) ?? 0));
  const restarts = { ...state.restarts, ...Object.fromEntries(times) };
  return move(
    { ...state, members, restarts },
    { type: 'store-members', members: members.filter(({ id }) => times.has(id)) },
  );
}

/** Why the unit is no longer what the decision was about. A pool's members stand alone. */
function changeIn({ group }: State, { purpose, answer }: Answered<'look'>, isReap = purpose === 'reap') {
  if (group?.pool) return undefined;
  const joined = answer.relatives.find(({ heartbeat }) => isIn({ group }, heartbeat.target))?.heartbeat;
  if (joined && !isReap) return { unsure: false, reason: `${fullName(joined.target)} has joined the group` };
  return [...answer.missing.values()][0];
}

// ── Act ──

function actIfStillDue(state: State, look: Answered<'look'>): Move {
  const change = changeIn(state, look);
  if (change) return move(state, { type: 'log', message: `is left for the next sweep: ${change.reason}` });
  const again = plan(state, state, new Set(look.answer.members.map(({ id }) => id)));
  const { warning } = again.decision;
  return then(adopt(state, again), (adopted) => {
    if (again.next !== 'act' || !warning) return move(adopted);
    const id = digest(state.id, warning.at, ...again.chosen.map(({ member }) => member.id));
    return openAction(adopted, { id, warnedAt: warning.at }, again.chosen.map(noticeOf));
  });
}

function openAction(state: State, fields: Pick<OpenAction, 'id'> & Partial<OpenAction>, about: Notice[]): Move {
  const members = about.map(({ target, cause, action, seen }): OpenMember => {
    const reapedWhile = cause === 'reap' ? seen?.verdict : undefined;
    const hook = seen && needsHook(seen, state) && !state.reap?.skipHook ? {} : undefined;
    return { target, cause, action, life: seen?.evidence?.life, hostKey: seen?.hostKey, reapedWhile, hook };
  });
  return call(state, { ...fields, startedAt: state.now, attempts: 0, attemptedAt: state.now, members }, about);
}

function call(state: State, open: OpenAction, notices: Notice[]): Move {
  const asked = signed(open) ? [`asked for${signed(open)}`] : [];
  const about = notices.map((notice) => ({ ...notice, reasons: [...asked, ...notice.reasons] }));
  const targets = new Map(about.map(({ target }) => [target.id, target]));
  const members = open.members.map((member) => ({ ...member, target: targets.get(member.target.id) ?? member.target }));
  const isCalled = ({ target }: OpenMember) => targets.has(target.id);
  const { intents } = state.decision;
  const by = open.attempts === 0 ? open.by : undefined;
  const saving = members.filter(awaitsHook);
  if (saving.length > 0) {
    const acting = { step: 'acting', intents, open: { ...open, members, trouble: undefined } } as const;
    return ask(state, { type: 'hook', acting, members: saving.filter(isCalled), about, by });
  }
  // Should the check die now, nobody knows what came of this call.
  const unsettled = members.map((member) => (isCalled(member) ? { ...member, called: undefined } : member));
  const attempt = { ...open, members: unsettled, attempts: open.attempts + 1, attemptedAt: state.now };
  const trouble = open.attempts > 0 ? open.trouble : undefined;
  const acting = { step: 'acting', intents, open: { ...attempt, trouble } } as const;
  return ask(state, { type: 'call', acting, members: members.filter(isCalled), about, by });
}

export function withProgress(acting: Decision & { open: OpenAction }, progress: Json): Decision & { open: OpenAction } {
  return { ...acting, open: { ...acting.open, progress: progress ?? acting.open.progress } };
}

function afterRefusal(state: State, acting: Decision, refusal: Refusal): Move {
  if (refusal.state === 'blocked') {
    const { blocks } = refusal;
    return state.reap ? refuseFor(state, blocks) : move(troubled(state, blocks[0]?.message, blocks));
  }
  const late = refusal.recorded ? { ...state, decision: acting } : state;
  return state.reap ? refuse(late, 'too little time was left for the call; try again') : move(late);
}

/** A hook may take many checks. Each of them looks first, and one more look follows its end. */
function afterHook(state: State, { acting, members, answer }: Answered<'hook'>): Move {
  if (answer.state !== 'called') return afterRefusal(state, acting, answer);
  const { open } = acting;
  const results = members.map((member) => hookVerdict(member, answer.outcomeOf(member.target.id), open, state));
  const hooks = new Map(results.map(({ member, hook }) => [member.target.id, hook]));
  const noted = withMembers({ ...state, decision: acting }, (member) => ({
    ...member,
    hook: hooks.get(member.target.id) ?? member.hook,
  }));
  const failed = results.flatMap(({ member, failure }) => (failure ? { ...member, reasons: [failure] } : []));
  const finished = results.filter(({ hook, failure }) => hook.over && !failure);
  const entered = move(
    noted,
    audit(
      'hook-finished',
      open.id,
      finished.map(({ member }) => ({ ...member, reasons: ['beforeStop has finished'] })),
    ),
    audit('hook-failed', open.id, failed),
  );
  return then(entered, (next) => {
    if (results.some(({ rebooted }) => rebooted)) return withdraw(next, open.members, 'it has rebooted');
    if (failed.length > 0 && state.rules.beforeStop?.ifFails !== 'proceed') return keepAfterFailure(next, open, failed);
    const isOver = !next.decision.open?.members.some(awaitsHook);
    return isOver && answer.mayGoOn ? confirm(next, 'retry') : move(next);
  });
}

/** The window goes on, so the unit stays due and blocked, which is alerted. A reaped one need not be due. */
function keepAfterFailure(state: State, open: OpenAction, failed: Notice[]): Move {
  const hookFailure = failureOf(failed, state);
  const blocks = hookBlocks(hookFailure);
  const about = open.members.map((member) => ({ ...member, reasons: ['beforeStop has failed'] }));
  const decision = { ...WATCHING, intents: state.decision.intents, hookFailure, blocks, blockedSince: state.now };
  const kept = move({ ...state, decision }, audit('withdrawn', open.id, about));
  return then(kept, (next) =>
    state.reap
      ? refuseFor(next, blocks)
      : move(next, { type: 'announce', step: 'blocked', about: failed.filter(({ cause }) => cause === 'reap') }),
  );
}

function afterCall(state: State, { acting, about, answer }: Answered<'call'>): Move {
  if (answer.state !== 'called') return afterRefusal(state, acting, answer);
  const called = move({ ...state, decision: { ...withProgress(acting, answer.progress), blocks: [] } });
  const noted = thenEach(called, about, (next, notice) =>
    noteOutcome(next, notice, answer.outcomeOf(notice.target.id)),
  );
  return then(noted, (next) => confirm(next, 'act'));
}

function noteOutcome(state: State, notice: Notice, outcome: Outcome): Move {
  const { open } = state.decision;
  const member = open?.members.find(({ target }) => target.id === notice.target.id);
  if (!open || !member) return move(state);
  const ifReaping = (why: (next: State) => Move) => (state.reap ? why : move);
  if (outcome.state === 'withdrawn') {
    return then(
      withdraw(state, [member], outcome.message),
      ifReaping((next) => refuse(next, outcome.message)),
    );
  }
  if (outcome.state === 'called') {
    const members = open.members.map((each) => (each === member ? { ...each, called: true, announced: true } : each));
    const note = [notice.note, outcome.note].filter(Boolean).join('; ') || undefined;
    const about = member.announced ? [] : [{ ...notice, note }];
    return move(deciding(state, { open: { ...open, members } }), { type: 'announce', step: 'acted', about });
  }
  if (outcome.state === 'failed') return noteFailure(state, member, outcome.message);
  return then(
    noteFailure(state, member, outcome.block.message, [outcome.block]),
    ifReaping((next) => refuseFor(next, [outcome.block])),
  );
}

/** It is entered once for each action, since the retries have their own entries. A block is no error. */
function noteFailure(state: State, member: OpenMember, reason: string, blocks?: Block[]): Move {
  const message = `could not ${member.action} ${fullName(member.target)}: ${reason}`;
  const entry = audit('failed', state.decision.open?.id ?? '', [{ ...member, reasons: [reason] }]);
  return move(troubled(state, message, blocks), ...(blocks ? [] : [{ type: 'error', message } as const]), entry);
}

function troubled(state: State, trouble: string | undefined, blocks = state.decision.blocks): State {
  const { open, blockedSince, actAt } = state.decision;
  return deciding(
    state,
    open ? { blocks, open: { ...open, trouble } } : { blocks, blockedSince: blockedSince ?? actAt },
  );
}

// ── Confirm ──

const unconfirmed = (open?: OpenAction) => open?.members.filter(({ endedAt }) => endedAt === undefined) ?? [];

const thatAre = (standings: Standing[], state: Standing['state']) =>
  standings.flatMap((standing) => (standing.state === state ? standing.member : []));

const idsOf = (members: OpenMember[]) => members.map(({ target }) => target.id);

function confirm(state: State, purpose: Purpose | 'wake'): Move {
  const { open } = state.decision;
  return open ? ask(state, { type: 'confirm', purpose, open, members: unconfirmed(open) }) : move(state);
}

function afterConfirmation(state: State, { purpose, open, answer }: Answered<'confirm'>): Move {
  const message = 'something else ended it while lastcall waited for beforeStop';
  const standings = answer.map((standing): Standing => {
    const isAnothers = open.attempts === 0 && (standing.state === 'ended' || standing.state === 'underway');
    return isAnothers ? { ...standing, state: 'overtaken', message } : standing;
  });
  const ended = thatAre(standings, 'ended');
  if (ended.length === 0) return pursue(state, purpose, standings);
  const byId = new Map(ended.map((member) => [member.target.id, member]));
  const members = state.members.map((heartbeat) => {
    const member = byId.get(heartbeat.id);
    return member ? { ...heartbeat, observedAt: state.now, decision: confirmed([member], open, state.now) } : heartbeat;
  });
  return {
    state: { ...state, members },
    effects: [audit('confirmed', open.id, ended.map(confirmationOf))],
    question: { type: 'close', purpose, standings, members: members.filter(({ id }) => byId.has(id)) },
  };
}

function close(state: State, { purpose, standings, answer: missed }: Answered<'close'>): Move {
  // Only its heartbeat tells what lastcall stopped from what is lost, so a stop stays open until that can be written.
  const closed = thatAre(standings, 'ended').filter(
    ({ target, action }) => !(action === 'stop' && missed.includes(target.id)),
  );
  const ids = new Set(idsOf(closed));
  const settled = withMembers(state, (member) =>
    ids.has(member.target.id) ? { ...member, endedAt: state.now } : member,
  );
  const announced = move(settled, { type: 'announce', step: 'confirmed', about: closed.map(confirmationOf) });
  const rest = standings.filter((standing) => standing.state !== 'ended');
  return then(announced, (next) => pursue(next, purpose, rest));
}

const confirmationOf = (member: OpenMember): Notice => ({ ...member, reasons: ['the provider has confirmed it'] });

function confirmed(members: OpenMember[], open: OpenAction, now: Instant): Decision {
  const intents = members.map(({ target, cause, action }) => ({ id: target.id, cause, action, dueAt: open.startedAt }));
  return { step: 'confirmed', confirmedAt: now, intents };
}

/** Changes or drops members of the open action, which ends with its last unconfirmed one. */
function withMembers(state: State, change: (member: OpenMember) => OpenMember | []): State {
  if (!state.decision.open) return state;
  const open = { ...state.decision.open, members: state.decision.open.members.flatMap(change) };
  if (unconfirmed(open).length > 0) return deciding(state, { open });
  return { ...state, decision: open.members.length > 0 ? confirmed(open.members, open, state.now) : WATCHING };
}

/** Takes members out of the open action. They are watched again, from a new window. */
function withdraw(state: State, members: OpenMember[], reason: string): Move {
  const { open } = state.decision;
  if (!open || members.length === 0) return move(state);
  const ids = new Set(idsOf(members));
  const about = members.map((member) => {
    const failure = state.lateFailures?.[member.target.id];
    return { ...member, reasons: failure ? [reason, `the ${member.action} had failed: ${failure}`] : [reason] };
  });
  const rest = withMembers(state, (member) => (ids.has(member.target.id) ? [] : member));
  const heartbeats = state.members.filter(({ id }) => ids.has(id));
  const told = about.filter(({ announced }) => announced ?? open.warnedAt !== undefined);
  const entered = move(rest, audit('withdrawn', open.id, about), { type: 'announce', step: 'withdrawn', about: told });
  return then(entered, (next) => restart(next, heartbeats, () => state.now));
}

// ── Try again ──

/** An action stays open, and is tried again, until the provider confirms it or its grounds are gone. */
function pursue(state: State, purpose: Purpose | 'wake', standings: Standing[]): Move {
  const verdicts = standings.map((standing) => ({ standing, dropped: whyDropped(standing, state, purpose) }));
  const noted = thenEach(move(state), purpose === 'retry' ? standings : [], noteLateFailure);
  const cleared = thenEach(noted, verdicts, (next, { standing, dropped }) =>
    dropped ? withdraw(next, [standing.member], dropped) : move(next),
  );
  const rest = verdicts.flatMap(({ standing, dropped }) => (dropped ? [] : standing));
  if (purpose === 'act') return cleared;
  if (purpose === 'wake') return then(cleared, (next) => giveWayToWake(next, rest));
  return then(cleared, (next) => (purpose === 'reap' ? lookBeforeReaping(next) : lookBeforeRetrying(next, rest)));
}

/** Told at once, since the machine may have begun to shut down, which starts a new window and so rules out a retry. */
function noteLateFailure(state: State, { member, ...standing }: Standing): Move {
  if (standing.state !== 'running' || !standing.failure) return move(state);
  const lateFailures = { ...state.lateFailures, [member.target.id]: standing.failure };
  return noteFailure({ ...state, lateFailures }, member, standing.failure);
}

function whyDropped(standing: Standing, { decision, now }: State, purpose: Purpose | 'wake'): string | undefined {
  if (standing.state === 'overtaken') return standing.message;
  if (purpose === 'act') return undefined;
  // Nobody will ever confirm a member that was taken out of the config.
  if (standing.state === 'cannot-tell' && !standing.inScope) return 'it left the scope before its end was confirmed';
  const hasLapsed = standing.member.cause === 'reap' && now >= (decision.open?.lapsesAt ?? 0);
  return standing.state === 'running' && hasLapsed ? 'the reap lapsed before it had worked' : undefined;
}

function lookBeforeRetrying(state: State, standings: Standing[]): Move {
  const { open } = state.decision;
  const [first] = standings;
  if (!open || !first) return move(state);
  const name = fullName(first.member.target);
  const said = 'message' in first ? first.message : state.lateFailures?.[first.member.target.id];
  const trouble = said === undefined ? `${name} is still running` : `${name}: ${said}`;
  if (tooSoonToRetry(open, state)) return move(troubled(state, open.trouble ?? trouble));

  // One that may still run would get no look, and could be at work.
  const isUnsure = !state.group?.pool && thatAre(standings, 'cannot-tell').length > 0;
  const stillUp = thatAre(standings, 'running');
  const running = new Set(isUnsure ? [] : idsOf(stillUp));
  const resumed = standings.filter((standing) => standing.state === 'underway' && standing.resume);
  if (running.size === 0 && resumed.length === 0) return move(troubled(state, trouble));
  // With no heartbeat, there is nothing to compare a look with.
  const isUnseen = stillUp.some(({ target }) => !state.members.some(({ id }) => id === target.id));
  if (isUnseen) return withdraw(state, stillUp, 'its heartbeat is gone');
  return ask(troubled(state, trouble), {
    type: 'look',
    purpose: 'retry',
    members: state.members.filter(({ id }) => running.has(id)),
    whateverTheVerdict: stillUp.every(({ cause }) => cause === 'expired'),
    relativesExcept: open.forced || running.size === 0 ? undefined : idsOf(thatAre(standings, 'underway')),
    resumed,
  });
}

function retryIfStillDue(state: State, look: Answered<'look'>): Move {
  const { open } = state.decision;
  if (!open) return move(state);
  const { members: all, missing, resumed } = look.answer;
  const looked = new Set(look.members.map(({ id }) => id));
  const running = open.members.filter(({ target }) => looked.has(target.id));
  const fresh = new Map(all.map((own) => [own.id, own]));
  const adviceOn = (member: OpenMember): RetryAdvice => {
    const own = fresh.get(member.target.id);
    if (!own) return adviceFrom(missing.get(member.target.id));
    const advice = adviseRetry(open, member, { own, all, stored: state.members }, state);
    return advice.state === 'wait' ? { ...advice, reason: `${fullName(member.target)}: ${advice.reason}` } : advice;
  };

  // A pool's members go one by one, and a group's all or none.
  const parts = state.group?.pool ? running.map((member) => [member]) : [running];
  const advised = parts.map((members) => {
    const advice = [...adviceOnRelatives(state, look, members[0]), ...members.map(adviceOn)];
    const worst = advice.find((each) => each.state === 'withdraw') ?? advice.find((each) => each.state === 'wait');
    return { members, against: changeAdvice(state, look, members[0]) ?? worst };
  });
  const heeded = thenEach(move(state), advised, (next, { members, against }) => {
    if (!against || against.state === 'go') return move(next);
    return against.state === 'wait' ? move(troubled(next, against.reason)) : withdraw(next, members, against.reason);
  });

  const again = advised
    .flatMap(({ members, against }) => (against ? [] : members))
    .flatMap((member): Notice | [] => {
      const seen = fresh.get(member.target.id);
      return seen ? { ...member, target: seen.target, reasons: seen.reasons, seen } : [];
    });
  // These get no new look, but a `protect` or hold that was set meanwhile must still reach the gate.
  const underway = (look.resumed ?? []).flatMap(({ member, ...standing }): Notice | [] => {
    const reread = resumed.get(member.target.id);
    if (!reread || reread.state === 'cannot-tell') return [];
    const { settings } = reread.state === 'present' ? reread.target : member.target;
    return {
      ...member,
      target: { ...member.target, settings },
      reasons: 'message' in standing ? [standing.message] : [],
    };
  });
  const about = [...again, ...underway];
  return then(heeded, (next) =>
    next.decision.open && about.length > 0 ? call(next, next.decision.open, about) : move(next),
  );
}

function adviceFrom(change = { unsure: true, reason: 'the provider gave no answer for it' }): RetryAdvice {
  return { state: change.unsure ? 'wait' : 'withdraw', reason: change.reason };
}

function changeAdvice(state: State, look: Answered<'look'>, member?: OpenMember): RetryAdvice | undefined {
  const change = changeIn(state, look, member?.cause === 'reap');
  return change && adviceFrom(change);
}

function adviceOnRelatives(state: State, { answer }: Answered<'look'>, member?: OpenMember): RetryAdvice[] {
  if (!member) return [];
  if (member.cause === 'reap')
    return answer.relatives.map(({ heartbeat }) => adviseOnRelative(member, heartbeat, state));
  const outside = state.vetoes.map(({ message }) => adviceFrom({ unsure: false, reason: message }));
  return [...outside, ...(state.linked ?? []).map((relative) => adviseOnRelative(member, relative, state))];
}

// ── Reap: an operator's word replaces the window and the warning, but not the look or the gate ──

/** A group has one open action, and replacing it would leave its other members unconfirmed for good. */
const othersBeingEnded = ({ decision }: State, ids: string[]) =>
  unconfirmed(decision.open).filter(({ target }) => !ids.includes(target.id));

function beginReap(state: State): Move {
  const others = othersBeingEnded(state, state.reap?.ids ?? []);
  return others.length > 0 ? confirm(state, 'reap') : lookBeforeReaping(state);
}

function lookBeforeReaping(state: State): Move {
  const { ids = [], force = false } = state.reap ?? {};
  const members = state.members.filter(({ id }) => ids.includes(id));
  const relativesExcept = force ? undefined : [];
  return ask(state, { type: 'look', purpose: 'reap', members, whateverTheVerdict: force, relativesExcept });
}

function reapUnlessAtWork(state: State, look: Answered<'look'>): Move {
  const { members, missing, relatives } = look.answer;
  const { force = false, action, told, by, reason } = state.reap ?? {};
  const change = changeIn(state, look) ?? [...missing.values()].find(({ unsure }) => unsure || members.length === 0);
  if (change) return refuse(state, change.reason);
  const reaped = members.map(({ id }) => id);
  const [unfinished] = othersBeingEnded(state, reaped);
  if (unfinished) {
    return refuse(state, veto(unfinished.target, 'is still being ended. Try again once that is confirmed').message);
  }
  const [untold] = members.flatMap((member) => {
    const why = told && changeSince(told, member);
    return why ? `${fullName(member.target)} ${why}` : [];
  });
  if (untold) return refuse(state, untold);
  // Ending one node of a cluster ends the job on all of them.
  const atWork = force
    ? undefined
    : [...(told ? [] : members), ...relatives.map(({ heartbeat }) => heartbeat)].find(mayBeWorking);
  if (atWork) {
    const why = `is ${atWork.verdict} (${atWork.reasons.join('; ')})${told ? '' : '. To end it anyway, add --force'}`;
    return refuse(
      state,
      members.includes(atWork) ? `${fullName(atWork.target)} ${why}` : veto(atWork.target, why).message,
    );
  }

  const { policy } = state.rules;
  const choices = members.map((seen) => {
    // What the policy would do, except that an operator who reaps wants more than an alert.
    const usual = verdictDue(seen, state)?.response ?? policy.onIdle;
    return { seen, ...chooseAction(seen.target, action ?? (usual === 'alert' ? 'stop' : usual), policy) };
  });
  const blocks = choices.flatMap(({ block }) => block ?? []);
  if (blocks.length > 0) return refuseFor(state, blocks);
  if (told && choices.some((choice) => choice.action !== told.state?.action)) {
    return refuse(state, 'it can no longer be ended in the way that the message said');
  }
  const about = choices.flatMap((choice): Notice | [] => {
    const { seen } = choice;
    const reasons = [`reaped${force ? ' with --force' : ''} while ${seen.verdict}`, ...seen.reasons];
    return choice.block ? [] : { ...choice, target: seen.target, cause: 'reap', reasons };
  });
  const lapsesAt = state.now + reapLasts(state.rules) + (state.rules.beforeStop?.timeout ?? 0);
  return openAction(state, { id: digest(state.id, 'reap', state.now), forced: force, lapsesAt, by, reason }, about);
}

const refuse = (state: State, why: string) =>
  move(state, { type: 'error', message: `${state.reap?.told ? 'Not done' : 'not reaped'}: ${why}` });

function refuseFor(state: State, blocks: Block[]): Move {
  const refusedBy = [...(state.refusedBy ?? []), ...blocks];
  return refuse({ ...state, refusedBy }, blocks.map(({ message }) => message).join('; '));
}

// ── Wake: nothing is started while an action is open, so no call of it can hit the new life ──

function beginWake(state: State): Move {
  const { open, warning, intents = [] } = state.decision;
  if (state.wake?.forWorkingHours)
    return open || scopeBlocks(state).length > 0 ? move(state) : startWhatWasStopped(state);
  if (open) return confirm(state, 'wake');
  if (!warning || outlastsWake(intents)) return startWhatWasStopped(state);
  const warned = state.members.filter((member) => !isEnded(member));
  const about = warned.map(({ target }) => ({ target, reasons: [WANTED] }));
  const told = about.flatMap((mention) => {
    const { cause, action } = intents.find(({ id }) => id === mention.target.id) ?? {};
    return cause && action ? { ...mention, cause, action } : [];
  });
  const spared = move({ ...state, decision: WATCHING }, audit('withdrawn', warning.at, about), {
    type: 'announce',
    step: 'withdrawn',
    about: told,
  });
  return then(
    then(spared, (next) => restart(next, warned, () => state.now)),
    startWhatWasStopped,
  );
}

const WANTED = 'someone asked to wake it';

/** Or an editor that keeps reconnecting would put off a deadline, or the end of a hang, for ever. */
function outlastsWake(members: Pick<OpenMember, 'cause'>[]): string | undefined {
  if (members.some(({ cause }) => cause === 'expired')) return 'expired';
  return members.length > 0 && members.every(({ cause }) => cause === 'hung') ? 'hung' : undefined;
}

/** An action that has had no effect is withdrawn, and one that has, or still may, is waited for. */
function giveWayToWake(state: State, standings: Standing[]): Move {
  const { open } = state.decision;
  if (!open) return startWhatWasStopped(state);
  const left = unconfirmed(open);
  const running = thatAre(standings, 'running');
  if (open.attempts > 0 && (running.length < left.length || mayStillTakeEffect(open, state.now))) {
    const [said] = standings.flatMap((standing) => ('message' in standing ? standing.message : []));
    return move({ ...state, waitsFor: said ?? 'the call was made only just now' });
  }
  const why = outlastsWake(left);
  if (why) {
    return move(state, {
      type: 'error',
      message: `not woken: it has ${why} and is being ended. Only a hold keeps it`,
    });
  }
  return then(withdraw(state, left, WANTED), startWhatWasStopped);
}

/** A pause does not forbid an operator's wake: whoever pauses lastcall over a wrong stop wants the machine back. */
function startWhatWasStopped(state: State): Move {
  const { wake, group, decision, rules } = state;
  const members = state.members
    .map((member) => (group ? member : { ...member, decision }))
    .filter((member) => member.scope === rules.name && stoppedAt(member) !== undefined)
    .filter((member) => !wake?.forWorkingHours || isDueToWake(member, state));
  if (!wake || members.length === 0) return move(state);
  const dryRun = scopeBlocks(state).find(({ code }) => code === 'dry-run');
  if (dryRun) return move(state, { type: 'error', message: `not woken: ${dryRun.message}` });
  const about = members.map(({ target }) => ({ target, reasons: [wake.reason ?? WANTED] }));
  return ask(state, { type: 'start', members, about, episode: wake.episode, by: wake.by });
}

/** One that could not be started keeps its heartbeat, and so can be woken later. */
function afterStart(state: State, { about, episode, by, answer }: Answered<'start'>): Move {
  const { now } = state;
  const changed = answer.map(({ outcome, stopped, woken }) =>
    outcome.state === 'failed'
      ? { ...stopped, wakeFailedAt: now, wakeFailure: outcome.message }
      : { ...woken, wokenAt: now },
  );
  const started = answer.flatMap(({ outcome, woken }) => (outcome.state === 'started' ? woken.target : []));
  const failed = answer.flatMap(({ outcome, woken: { target } }) =>
    outcome.state === 'failed' ? { target, reasons: [outcome.message] } : [],
  );
  const members = state.members.map((member) => changed.find(({ id }) => id === member.id) ?? member);
  const woken = about.filter(({ target }) => started.some(({ id }) => id === target.id));
  return move(
    { ...state, members, woken: started, decision: failed.length < answer.length ? WATCHING : state.decision },
    { type: 'store-members', members: changed },
    { type: 'audit', event: 'woken', episode, about: woken, by },
    { type: 'audit', event: 'wake-failed', episode, about: failed, by },
    ...failed.map(({ target, reasons }): Effect => ({
      type: 'error',
      message: `could not start ${fullName(target)}: ${reasons.join()}`,
    })),
  );
}
