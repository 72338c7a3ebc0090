// What the lifecycle and the engine say to each other.
import type { AuditEntry, AuditEvent } from '../model/audit.ts';
import type { Cause, Decision, Heartbeat, OpenAction, OpenMember } from '../model/heartbeat.ts';
import type { Told } from '../model/link.ts';
import type { Confirmation, HookState, Outcome, Reread, Started } from '../model/provider.ts';
import type { Action, Block, Identity, Json, Target } from '../model/target.ts';
import type { Instant } from '../model/time.ts';
import type { Controls } from './rules/objections.ts';
import type { Unit } from './units.ts';

/** One member, as a line of the history speaks of it. */
export interface Mention extends Pick<AuditEntry, 'action' | 'reasons' | 'blockedBy' | 'verdict' | 'gap' | 'by'> {
  target: Identity & Pick<Target, 'group' | 'otherGroups'>;
  cause?: Cause;
}

/** One member, as an alert speaks of it. */
export interface Notice extends Mention {
  target: Target;
  cause: Cause;
  action: Action;
  note?: string;
  /** From the look that the step rests on. Absent when the provider only resumes what is under way. */
  seen?: Heartbeat;
}

/** Something to record or say. If one fails, the step that asked for it does not count. */
export type Effect =
  /** `episode` is the same when a crashed check repeats the step, so the history shows it once. */
  | { type: 'audit'; event: AuditEvent; episode: string; about: Mention[]; by?: string }
  | { type: 'announce'; step: 'withdrawn' | 'acted' | 'confirmed' | 'blocked'; about: Notice[] }
  | { type: 'tell-terminals'; about: Notice[]; actAt?: Instant }
  /** A group's lease does not cover its members' heartbeats. One that a check holds is left to that check. */
  | { type: 'store-members'; members: Heartbeat[] }
  | { type: 'log' | 'error'; message: string };

export interface ReapRequest {
  /** One target, or members of one group. */
  ids: string[];
  force: boolean;
  action?: 'stop' | 'terminate';
  skipHook?: boolean;
  /** From a link, which gives up what its alert described and nothing else. */
  told?: Told;
  by?: string;
  reason?: string;
}

export interface WakeRequest {
  /** One target, or members of one group. */
  ids: string[];
  /** The same for every try of one wake, so that the history shows it once. */
  episode: string;
  by?: string;
  reason?: string;
  /** Nobody asked for it, so it withdraws nothing and heeds a pause. */
  forWorkingHours?: boolean;
}

export interface SecondLook {
  /** Those that are still what the decision was about. */
  members: Heartbeat[];
  /** The rest, by id. `unsure` ones could not be read again. */
  missing: Map<string, { unsure: boolean; reason: string }>;
  /** Whatever else runs in their groups, and whether the scope owns it. */
  relatives: { heartbeat: Heartbeat; owned: boolean }[];
  /** Fresh tags of those whose action is only resumed. */
  resumed: Map<string, Reread>;
  /** Read last of all. */
  controls: Controls;
}

export interface GateRequest {
  /** Stored before anything is started. */
  acting: Decision & { open: OpenAction };
  members: OpenMember[];
  about: Notice[];
  by?: string;
}

export type Refusal =
  | { state: 'blocked'; blocks: Block[] }
  /** The lease would not outlast the call. */
  | { state: 'late'; recorded: boolean };

export type GateResult<Result> = Refusal | { state: 'called'; outcomeOf: (id: string) => Result; progress?: Json };

export type Standing = Confirmation & { member: OpenMember; inScope: boolean };

/** What follows a confirmation or a look. */
export type Purpose = 'act' | 'retry' | 'reap';

/** What the lifecycle can ask of the world, and what comes back. */
interface Exchanges {
  /** Holds, the pause and the breaker; with `protection`, also what is too costly to ask in a listing. */
  inspect: [{ protection: boolean }, Pick<Unit, 'members' | 'linked' | 'vetoes'> & { controls: Controls }];
  warn: [{ about: Notice[]; actAt?: Instant; covers: Map<string, string> }, { undelivered: ReadonlySet<string> }];
  look: [
    {
      purpose: Purpose;
      members: Heartbeat[];
      /** The action does not depend on the verdict, so the look needs no patience. */
      whateverTheVerdict: boolean;
      /** Look at the rest of their groups too, but for these ids. */
      relativesExcept?: string[];
      resumed?: Standing[];
    },
    SecondLook,
  ];
  /** These two go through the gate. */
  hook: [GateRequest, GateResult<HookState> & { mayGoOn?: boolean }];
  call: [GateRequest, GateResult<Outcome>];
  /** For each member: the outcome, the heartbeat that it has, and that of its new life. */
  start: [
    { members: Heartbeat[]; about: Mention[] } & Pick<WakeRequest, 'episode' | 'by'>,
    { outcome: Started; stopped: Heartbeat; woken: Heartbeat }[],
  ];
  confirm: [{ purpose: Purpose | 'wake'; open: OpenAction; members: OpenMember[] }, Standing[]];
  /** Stores the heartbeats of a group's ended members, and answers with the ids of those that a check held. */
  close: [{ purpose: Purpose | 'wake'; members: Heartbeat[]; standings: Standing[] }, string[]];
}

export type QuestionType = keyof Exchanges;

export type Question<Type extends QuestionType = QuestionType> = { [T in Type]: { type: T } & Exchanges[T][0] }[Type];

export type Answer<Type extends QuestionType> = Exchanges[Type][1];

export type Answered<Type extends QuestionType = QuestionType> = {
  [T in Type]: Question<T> & { answer: Answer<T> };
}[Type];

/** A check has fresh heartbeats, an operator reaps or wakes, or a question has its answer. */
export type Event =
  | { type: 'observed' }
  | { type: 'reap'; request: ReapRequest }
  | { type: 'wake'; request: WakeRequest; controls: Controls }
  | Answered;
