import { readTargetSettings } from '../../config/target-settings.ts';
import type { TargetSettings } from '../../model/target.ts';
import type { ObjectMeta } from '../../transport/kubernetes/resources.ts';

/**
 * The one reader of `lastcall/` labels and annotations, for every kind of object. `objects` are those whose settings
 * count for a target, its owners first. The nearest setting wins, and an annotation beats a label. But operators copy
 * both down once and never again, so a stale copy must not undo a reprieve: that counts wherever it is written.
 */
export function settingsOf(...objects: ({ metadata: ObjectMeta } | undefined)[]): TargetSettings {
  const levels = objects
    .flatMap((object) => (object ? [object.metadata.labels, object.metadata.annotations] : []))
    .map((written) => readTargetSettings(written, 'lastcall/'));
  const holds = levels.flatMap(({ holdUntil }) => holdUntil ?? []);
  const deadlines = levels.flatMap((level) => ('deadline' in level ? (level.deadline ?? Infinity) : []));
  const deadline = Math.max(...deadlines);
  const unreadable = [...new Set(levels.flatMap((level) => level.unreadable ?? []))];
  return {
    ...levels.reduce((merged, level) => ({ ...merged, ...level }), {}),
    ...(levels.some(({ protect }) => protect) && { protect: true }),
    ...(levels.some(({ idleAfter }) => idleAfter === 'off') && { idleAfter: 'off' }),
    ...(holds.length > 0 && { holdUntil: Math.max(...holds) }),
    ...(deadlines.length > 0 && { deadline: deadline === Infinity ? undefined : deadline }),
    ...(unreadable.length > 0 && { unreadable }),
  };
}
