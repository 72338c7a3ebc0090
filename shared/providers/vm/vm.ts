// Small questions about a machine, and about the target made of it.
import type { Target } from '../../model/target.ts';
import { MINUTE } from '../../model/time.ts';
import { type Detail, detailSchema, type Tags, type Vm, type VmCloud, type VmRef } from './cloud.ts';

/** How long a machine may be on its way out before it counts as stuck. */
export const STUCK_AFTER = 30 * MINUTE;

export const isEnding = ({ state }: { state: string }): boolean => state === 'stopping' || state === 'shutting-down';

export const hasEnded = ({ state }: Vm): boolean => state === 'stopped' || state === 'terminated';

export const isUp = (vm: Vm): boolean => !isEnding(vm) && !hasEnded(vm);

export const isOn = (vm: Vm): boolean => isUp(vm) && vm.state !== 'halted';

/** Being off is a life of its own, since one that is switched on again was never given back and keeps its `launchedAt`. */
export function lifeOf({ launchedAt, createdAt, id, state: now }: Vm, state: string = now): string {
  const since = launchedAt ?? createdAt;
  return (since === undefined ? id : new Date(since).toISOString()) + (state === 'halted' ? ' off' : '');
}

export const namesOf = ({ alias, addresses, otherNames = [] }: Vm): string[] =>
  [alias, ...Object.values(addresses), ...otherNames].filter((name) => name !== undefined);

export const spelt = ({ spelling }: VmCloud, key: string): string => spelling.key?.(key) ?? key;

/** Safe for a key that the user chose, such as `constructor`. */
export const tagValue = (tags: Tags, key: string): string | undefined =>
  Object.hasOwn(tags, key) ? tags[key] : undefined;

export const targetIdOf = (key: string, { region, id }: VmRef): string => `${key}:${region}:${id}`;

export const detailOf = (target: Target): Detail => detailSchema.parse(target.detail);

export function refOf(target: Target): VmRef {
  const { region } = detailOf(target);
  return { region, id: target.id.slice(target.id.indexOf(':') + region.length + 2) };
}

/** A failed call as a sentence or two. */
export function explain(cloud: Pick<VmCloud, 'fault'>, error: unknown): string {
  const { message, fix } = cloud.fault(error);
  return fix ? `${message} ${fix}` : message;
}
