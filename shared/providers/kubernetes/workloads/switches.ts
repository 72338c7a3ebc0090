// Which field of which object pauses a workload, and the record that a pause leaves beside that field.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { groupBy, remembered } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import { parseJson } from '../../../transport/http.ts';
import { FIELD_MANAGER } from '../../../transport/kubernetes/client.ts';
import { annotation, type Field, field, type Kind, type Link, link, NOW, valueAt } from './kinds.ts';
import { type OwnerObject, ownerSchema, type Workload } from './owners.ts';
import type { WorkloadScope } from './scope.ts';

/** Apart from `lastcall/`, where an unknown key blocks every action. */
export const RECORD = { why: 'pause.lastcall/why', resume: 'pause.lastcall/resume', undo: 'pause.lastcall/undo' };

const undoSchema = z.object({
  action: z.string(),
  at: z.iso.datetime(),
  /** `null` if the field was not there. */
  was: z.union([z.string(), z.number(), z.boolean(), z.null()]),
});
export type Undo = z.infer<typeof undoSchema>;

export interface Switch extends Link {
  object: OwnerObject;
  pause: Field;
  isPaused: boolean;
  /** It outlasts the pause if someone else resumes the workload. */
  undo?: Undo;
  /** Someone has resumed it and paused it again. The record is then not of this pause, and `undo` is absent. */
  isPausedAnew: boolean;
}

/** The API server takes a field from its manager when another changes the value, even back to what it was. */
function lastcallSet(path: string[], { metadata: { managedFields } }: OwnerObject): boolean {
  // An atomic mapping is listed as one field.
  const below = (fields: unknown, key: string) =>
    isDeepStrictEqual(fields, {}) ? fields : valueAt(fields, [`f:${key}`]);
  const ours = managedFields.filter(({ manager }) => manager === FIELD_MANAGER);
  return managedFields.length === 0 || ours.some(({ fieldsV1 }) => path.reduce(below, fieldsV1) !== undefined);
}

function switchOn({ kind, resource }: Link, pause: Field, object: OwnerObject): Switch {
  const value = valueAt(object, pause.path);
  const isPaused = pause.value === NOW ? value !== undefined : value === pause.value;
  const undo = undoSchema.safeParse(parseJson(object.metadata.annotations[RECORD.undo] ?? '')).data;
  const isPausedAnew = isPaused && undo !== undefined && !lastcallSet(pause.path, object);
  return { kind, resource, object, pause, isPaused, isPausedAnew, undo: isPausedAnew ? undefined : undo };
}

/** A controller that would set a workload's field back, and has an object of its own to pause it by. */
interface Controller {
  /** The last part of that field's path. */
  resets: string;
  /** The newest first. */
  versions: [Link, ...Link[]];
  pause: Field;
  /** Equal for one of its objects and the workload that it is for. */
  keyOf(object: OwnerObject): string;
  keyFor(workload: Workload): string;
}

const scaleTarget = z.object({ name: z.string(), kind: z.string().default('Deployment') });

export const CONTROLLERS: Controller[] = [
  {
    resets: 'replicas',
    versions: [link('keda.sh/v1alpha1', 'ScaledObject')],
    pause: annotation('autoscaling.keda.sh/paused-replicas', '0'),
    keyOf(object) {
      const target = scaleTarget.safeParse(valueAt(object, ['spec', 'scaleTargetRef'])).data;
      return [object.metadata.namespace, target?.kind, target?.name].join('/');
    },
    keyFor: ({ namespace, kind, name }) => [namespace, kind, name].join('/'),
  },
  {
    resets: 'suspend',
    versions: [link('kueue.x-k8s.io/v1beta2', 'Workload'), link('kueue.x-k8s.io/v1beta1', 'Workload')],
    pause: field('spec.active', false),
    keyOf: (object) => (hasCondition(object, 'Finished') ? '' : (object.metadata.ownerReferences[0]?.uid ?? '')),
    keyFor: ({ uid }) => uid,
  },
];

export const controllerFor = ({ pause }: Kind) => CONTROLLERS.find(({ resets }) => resets === pause.path.at(-1));

const conditions = z.array(z.object({ type: z.string(), status: z.string() }));

export function hasCondition(object: OwnerObject, ...types: string[]): boolean {
  const all = conditions.safeParse(valueAt(object, ['status', 'conditions'])).data ?? [];
  return all.some(({ type, status }) => types.includes(type) && status === 'True');
}

/** RBAC forbids a kind that is not installed as it does any other, so the API server is asked what it serves. */
async function servedVersion({ client }: WorkloadScope, { versions }: Controller, deadline: Deadline) {
  for (const version of versions) if (await client.serves(version.resource, deadline)) return version;
  return undefined;
}

export interface Switches {
  /** The one that lastcall has paused it by, or else the one that it would. */
  chosen: Switch;
  /** Those of other controllers. */
  others: Switch[];
}

/** Each controller's objects are listed once, and only if needed. Undefined for a workload that cannot be paused. */
export function switchReader(scope: WorkloadScope, namespace: string, deadline: Deadline) {
  const listed = remembered(async (resets) => {
    const controller = CONTROLLERS.find((each) => each.resets === resets);
    const version = controller && (await servedVersion(scope, controller, deadline));
    if (!version) return undefined;
    const objects = await scope.client.list({ resource: version.resource, namespace }, ownerSchema, deadline);
    const switches = objects.map((object) => switchOn(version, controller.pause, object));
    return groupBy(switches, ({ object }) => controller.keyOf(object));
  });
  return async (workload: Workload): Promise<Switches | undefined> => {
    const kind = scope.kinds.get(workload.type);
    if (!kind || !workload.object) return undefined;
    const controller = controllerFor(kind);
    const others = (controller && (await listed(controller.resets))?.get(controller.keyFor(workload))) ?? [];
    const own = switchOn(kind, kind.pause, workload.object);
    return { chosen: [...others, own].find(({ isPaused, undo }) => isPaused && undo) ?? others[0] ?? own, others };
  };
}
