// Pausing, confirming and waking. Each write is one patch, on condition that the object is as it was just read.
import type { Deadline } from '../../../model/deadline.ts';
import { messageOf } from '../../../model/errors.ts';
import type { ByTarget, Confirmation, Order, Outcome, Started } from '../../../model/provider.ts';
import type { Target } from '../../../model/target.ts';
import { counted, shellWord } from '../../../model/text.ts';
import { formatInstant } from '../../../model/time.ts';
import { EVENTS } from '../../../transport/kubernetes/resources.ts';
import { failed, kubectlIn, withdrawn } from '../common.ts';
import { isLive } from '../objects.ts';
import { workloadOf } from './detail.ts';
import { isBuiltIn, NOW, typeOf, valueAt } from './kinds.ts';
import { readStanding, targetOf } from './listing.ts';
import type { WorkloadScope } from './scope.ts';
import { RECORD, type Switch, type Undo } from './switches.ts';

/** A controller's writes to the status also fail the condition, and are no reason to give up. */
const MOST_WRITES = 5;
const KEPT_CHANGING = `it changed before each of ${MOST_WRITES} writes`;
const LOST = 'it has been deleted, or its kind is no longer watched';
const LONGEST_EVENT = 1024;

type Member = Order['members'][number];

const patchOf = (path: string[], value: unknown) =>
  path.reduceRight((inner, key) => ({ [key]: inner }), value) as object;

function write({ client }: WorkloadScope, at: Switch, value: unknown, record: object, deadline: Deadline) {
  const { name, namespace, resourceVersion } = at.object.metadata;
  const change = patchOf(at.pause.path, value);
  const annotations = { ...(valueAt(change, ['metadata', 'annotations']) as object | undefined), ...record };
  const patch = { ...change, metadata: { resourceVersion, annotations } };
  return client.patch({ resource: at.resource, namespace, name }, patch, deadline);
}

function resumeCommand({ client }: WorkloadScope, at: Switch, was: Undo['was'], beforePatch = ' '): string {
  const { name, namespace } = at.object.metadata;
  const patch = shellWord(JSON.stringify(patchOf(at.pause.path, was)));
  return `${kubectlIn(client, namespace)('patch', typeOf(at), name, '--type=merge')}${beforePatch}-p ${patch}`;
}

/** A courtesy: one that cannot be recorded holds nothing up. */
export async function recordEvent(
  scope: WorkloadScope,
  target: Target,
  reason: 'LastCall' | 'Paused' | 'Woken',
  message: string,
  deadline: Deadline,
): Promise<void> {
  const { client, context } = scope;
  const { namespace, type, uid } = workloadOf(target);
  const { name } = target;
  const { kind, resource } = scope.kinds.get(type) ?? {};
  const at = formatInstant(context.clock.now());
  const event = {
    metadata: { generateName: `${name}-` },
    involvedObject: { apiVersion: [resource?.group, resource?.version].join('/'), kind, namespace, name, uid },
    type: reason === 'LastCall' ? 'Warning' : 'Normal',
    reason,
    message: message.slice(0, LONGEST_EVENT),
    source: { component: 'lastcall' },
    firstTimestamp: at,
    lastTimestamp: at,
    count: 1,
  };
  await client.create({ resource: EVENTS, namespace }, event, deadline).catch((error: unknown) => {
    context.log.warn(`No Event was recorded for ${name}: ${messageOf(error)}`, { scope: context.scope.name });
  });
}

function changeSince(seen: Target, fresh: Target, { whateverTheVerdict }: Order): string | undefined {
  const [before, now] = [workloadOf(seen), workloadOf(fresh)];
  if (before.uid !== now.uid) return 'was created anew';
  if (before.edition !== now.edition) return 'was scaled or edited';
  if ('block' in fresh.abilities.stop) return `became blocked (${fresh.abilities.stop.block.message})`;
  return whateverTheVerdict || JSON.stringify(before.pods) === JSON.stringify(now.pods)
    ? undefined
    : 'had a pod start or end';
}

async function pause(
  scope: WorkloadScope,
  { target, cause }: Member,
  order: Order,
  deadline: Deadline,
): Promise<Outcome> {
  for (let writes = 0; writes < MOST_WRITES; writes++) {
    const standing = await readStanding(scope, target, deadline);
    const chosen = standing?.switches?.chosen;
    if (chosen?.isPaused && chosen.undo?.action === order.id) return { state: 'called' };
    const fresh = standing && targetOf(scope, standing);
    const since = 'between the last look and the pause';
    if (!fresh || !chosen) return withdrawn(`${target.name} ended ${since}`);
    const change = changeSince(target, fresh, order);
    if (change) return withdrawn(`${target.name} ${change} ${since}`);

    const at = formatInstant(scope.context.clock.now());
    const was = valueAt(chosen.object, chosen.pause.path) ?? null;
    if (typeof was === 'object' && was !== null)
      throw new Error(`${chosen.pause.path.join('.')} is not one value; correct customKinds`);
    const undo = { action: order.id, at, was } as Undo;
    const why = `Paused by lastcall (scope ${scope.context.scope.name}) at ${at}: ${cause === 'reap' ? 'reaped on request' : cause}.`;
    const { namespace, kind } = standing.workload;
    const wakeIt = `lastcall wake ${namespace}/${kind.toLowerCase()}/${target.name}`;
    // kubectl describe cuts a long line short.
    const resume = `${wakeIt}\nor: ${resumeCommand(scope, chosen, undo.was, ' \\\n  ')}`;
    const record = { [RECORD.why]: why, [RECORD.resume]: resume, [RECORD.undo]: JSON.stringify(undo) };
    const value = chosen.pause.value === NOW ? at : chosen.pause.value;
    if ((await write(scope, chosen, value, record, deadline)) !== 'accepted') continue;
    await recordEvent(scope, target, 'Paused', `${why} To resume it: ${wakeIt}`, deadline);
    return { state: 'called' };
  }
  return failed(KEPT_CHANGING);
}

/** One by one, so that the first member to survive saves the rest of its group. */
export async function act(scope: WorkloadScope, order: Order, deadline: Deadline): Promise<ByTarget<Outcome>> {
  const outcomes: ByTarget<Outcome> = new Map();
  let withdrawal: Outcome | undefined;
  for (const member of order.members) {
    const outcome = withdrawal ?? (await pause(scope, member, order, deadline).catch(failed));
    if (outcome.state === 'withdrawn') withdrawal = outcome;
    outcomes.set(member.target.id, outcome);
  }
  return outcomes;
}

/** By its pods, since a controller that is down or too old accepts the field and does nothing. */
export async function confirm(
  scope: WorkloadScope,
  target: Target,
  order: Order,
  deadline: Deadline,
): Promise<Confirmation> {
  const standing = await readStanding(scope, target, deadline);
  const overtaken = (message: string) => ({ state: 'overtaken', message }) as const;
  if (standing?.workload.uid !== workloadOf(target).uid) return overtaken(LOST);
  const { pods, kind } = standing.workload;
  const chosen = standing.switches?.chosen;
  if (chosen?.undo?.action !== order.id || !chosen.isPaused) {
    const wasPaused =
      chosen?.undo?.action === order.id || order.members.some((each) => each.target.id === target.id && each.called);
    if (wasPaused) return overtaken('something else resumed it before its pods had gone');
    return pods.some(isLive) ? { state: 'running' } : overtaken('something else has ended its pods');
  }
  const [pod] = pods;
  if (!pod) return { state: 'ended' };
  const next = pods.some(isLive)
    ? `check the controller of ${kind}s, or undo the pause with ${resumeCommand(scope, chosen, chosen.undo.was)}`
    : `${pod.metadata.name} is terminating`;
  return { state: 'underway', message: `it is paused, and still has ${counted(pods.length, 'pod')}; ${next}` };
}

/** Only the paused field is put back, and only if nobody has set it since. */
export async function wake(scope: WorkloadScope, target: Target, deadline: Deadline): Promise<Started> {
  const noRecord = Object.fromEntries(Object.values(RECORD).map((key) => [key, null]));
  for (let writes = 0; writes < MOST_WRITES; writes++) {
    const standing = await readStanding(scope, target, deadline);
    const chosen = standing?.workload.uid === workloadOf(target).uid ? standing.switches?.chosen : undefined;
    if (!chosen) return failed(LOST);
    if (chosen.isPausedAnew) return failed('someone has resumed it and paused it again since. Resume it yourself');
    if (!chosen.undo) {
      const lost = `the annotation ${RECORD.undo} is gone or unreadable, so what it was is not known. Resume it yourself`;
      return chosen.isPaused ? failed(lost) : { state: 'running' };
    }
    // An operator may have copied the record into its pods' template, and would restart them if it went.
    if (!chosen.isPaused && !isBuiltIn(typeOf(chosen))) return { state: 'running' };
    const value = chosen.isPaused ? chosen.undo.was : (valueAt(chosen.object, chosen.pause.path) ?? null);
    if ((await write(scope, chosen, value, noRecord, deadline)) !== 'accepted') continue;
    if (!chosen.isPaused) return { state: 'running' };
    await recordEvent(scope, target, 'Woken', `Woken by lastcall (scope ${scope.context.scope.name}).`, deadline);
    return { state: 'started' };
  }
  return failed(KEPT_CHANGING);
}
