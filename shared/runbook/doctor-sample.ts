import pLimit from 'p-limit';
import { BATCH_SIZE, CALL_TIME, checkDuration, type Run } from '../engine/engine.ts';
import { heartbeatOf, readItems } from '../engine/leases.ts';
import { observe } from '../engine/observe.ts';
import { listSlice } from '../engine/sweep/sweep.ts';
import { groupBy } from '../model/collections.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Finding } from '../model/provider.ts';
import type { Target } from '../model/target.ts';
import { counted } from '../model/text.ts';
import { TRAITS } from '../policy/kinds.ts';
import { chooseAction } from '../policy/units.ts';
import { isEnded } from '../policy/window.ts';

export const MOST_LISTED = 10_000;
export const MOST_SAMPLES = 100;
const MOST_RECALLED = 1000;
/** A pod that does not run, or a host that we stopped, says nothing about the login. */
const TRIES = 3;

/** Lists the scope, and probes one machine for each place and owner, since those decide the route and the key. */
export async function sampleScope(run: Run): Promise<{ findings: Finding[]; seen: Heartbeat[] }> {
  const { targets, refused, cursor } = await listSlice(run, undefined, MOST_LISTED);
  const machines = targets.filter(({ kind }) => TRAITS[kind].machine);
  const alike = [...groupBy(machines, ({ place, owner }) => JSON.stringify([place, owner])).values()];
  const probed = await pLimit(BATCH_SIZE).map(alike.slice(0, MOST_SAMPLES), (candidates) => probeOne(run, candidates));
  const sampled = probed.flatMap(({ seen }) => seen ?? []);
  const isPartial = cursor !== undefined || alike.length > MOST_SAMPLES;
  const findings = [
    ...run.errors.map(({ message }) => failedWith('listing', message, "Check the scope's block and its credentials.")),
    ...(run.errors.length === 0 ? [listingFinding(targets.length, cursor !== undefined)] : []),
    ...refused.map((text) => warning('entry', ...advised(text, 'Correct the entry, or remove it.'))),
    ...probed.map(({ finding }) => finding),
    ...(isPartial ? [warning('ssh', 'not every place and owner was tried', '"lastcall scan" looks at all.')] : []),
    ...unendable(run, machines),
  ];
  return { findings, seen: await whatRuns(run, machines, sampled) };
}

/** What sweeps have recorded, and before the first of them a few more probes, if a sample was quiet. */
async function whatRuns(run: Run, machines: Target[], sampled: Heartbeat[]): Promise<Heartbeat[]> {
  const others = machines.filter(({ id }) => !sampled.some((seen) => seen.id === id)).slice(0, MOST_RECALLED);
  const stored = await storedOf(run, others);
  const recalled = others.flatMap(({ id }) => heartbeatOf(stored?.get(id)) ?? []).filter((each) => !isEnded(each));
  if (!sampled.some(({ verdict }) => verdict === 'quiet')) return [...sampled, ...recalled];
  const unseen = others.filter(({ id }) => !stored?.has(id)).slice(0, BATCH_SIZE);
  const deadline = run.deadline.atMost(checkDuration(run.scope.provider));
  const subjects = unseen.map((target) => ({ target, previous: undefined }));
  return [...sampled, ...recalled, ...(await observe({ ...run, deadline }, subjects, { pair: true }))];
}

/** The store's own finding tells of a failure here, and a probe does without the pinned key. */
function storedOf(run: Run, targets: Target[]) {
  const ids = targets.map(({ id }) => id);
  return readItems({ ...run, deadline: run.deadline.atMost(CALL_TIME) }, ids).catch(() => undefined);
}

function listingFinding(count: number, hasMore: boolean): Finding {
  return count > 0
    ? { check: 'listing', state: 'ok', message: `${hasMore ? 'at least ' : ''}${counted(count, 'target')}` }
    : warning('listing', 'the scope selects nothing now', 'If it should, check its filters and the scopes before it.');
}

async function probeOne(run: Run, candidates: [Target, ...Target[]]): Promise<{ finding: Finding; seen?: Heartbeat }> {
  const [{ place, owner }] = candidates;
  const check = ['ssh', place && `(${place})`, owner && `for ${owner}`].filter(Boolean).join(' ');
  const tried = candidates.slice(0, TRIES);
  const stored = await storedOf(run, tried);
  for (const target of tried) {
    const deadline = run.deadline.atMost(checkDuration(run.scope.provider));
    const subject = { target, previous: heartbeatOf(stored?.get(target.id)) };
    const [seen] = await observe({ ...run, deadline }, [subject], { pair: true });
    if (seen && isTelling(seen)) return { finding: { check, ...probeFinding(seen) }, seen };
  }
  const names = tried.map(({ name }) => name).join(', ');
  return {
    finding: warning(check, `no probe was possible, as none of these runs: ${names}`, 'Try again once one does.'),
  };
}

function isTelling({ verdict, decision, cause }: Heartbeat): boolean {
  return decision.step !== 'confirmed' && verdict !== 'pending' && verdict !== 'orphaned' && cause !== 'terminating';
}

function probeFinding({ target, verdict, reasons, contact, cause }: Heartbeat): Omit<Finding, 'check'> {
  if (contact === 'answered' && verdict !== 'unknown') {
    return { state: 'ok', message: `${target.name} answered, and is ${verdict}` };
  }
  const [first = '', ...others] = reasons;
  if (contact === 'answered') {
    const fix = 'Make that signal readable to the ssh user. Until then the target is never idle.';
    return { state: 'warning', message: `${target.name} answered, but ${reasons.join('; ')}`, fix };
  }
  const fallback =
    cause === 'no usable key'
      ? 'Name a key in ssh.identityFile, or load one into the ssh agent.'
      : 'Try ssh to it from here. If it is only slow, raise ssh.timeout.';
  const [message, fix] = advised(first, fallback);
  const subject = message.includes(target.name) ? '' : `${target.name}: `;
  return { state: 'failed', message: `${subject}${[message, ...others].join('; ')}`, fix };
}

/** Blocks that a listing already shows. Otherwise the user would meet them only once a target is due. */
function unendable({ scope: { policy } }: Run, machines: Target[]): Finding[] {
  if (policy.onIdle === 'alert') return [];
  const blocked = machines.flatMap((target) => {
    const { block } = chooseAction(target, policy.onIdle, policy);
    return block ? [{ name: target.name, ...block }] : [];
  });
  return [...groupBy(blocked, ({ code }) => code).values()].map((same) => {
    const [{ name, code, message }] = same;
    const [cause, fix] = advised(message, 'End such targets yourself, or leave them out of the scope.');
    const who = same.length > 1 ? `${name} and ${same.length - 1} more` : name;
    return warning(`action (${code})`, `${who} would not be ended when idle: ${cause}`, fix);
  });
}

/** lastcall's messages end in their fix, after a semicolon or as a sentence of its own. */
function advised(text: string, fallback: string): [message: string, fix: string] {
  const [, message = text, fix = fallback] = /^(.+)(?:; |(?<=\.) (?=[A-Z]))(.+)$/s.exec(text) ?? [];
  return [message, fix];
}

function warning(check: string, message: string, fix: string): Finding {
  return { check, state: 'warning', message, fix };
}

export function failedWith(check: string, text: string, fallbackFix: string): Finding {
  const [message, fix] = advised(text, fallbackFix);
  return { check, state: 'failed', message, fix };
}
