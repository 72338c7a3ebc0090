// Dry-run's record of what fell due and would have stayed running under `enforce` too.
import type { BlockedStretch, Decision } from '../model/heartbeat.ts';
import { type BlockCode, identityOf } from '../model/target.ts';
import type { Effect } from './effects.ts';
import type { Situation } from './rules/objections.ts';
import type { Intent, Unit } from './units.ts';
import { isEnded } from './window.ts';

/** These only say that its time has not come. */
export const NOT_IN_THE_WAY = new Set<BlockCode>(['dry-run', 'boot-grace', 'min-workers', 'working-hours']);

/** The stretches that last, and an entry for each that begins, changes or ends. With no plan, all of them end. */
export function rehearseBlocks(
  state: Unit & Situation,
  planned?: { intents: Intent[]; overdue: boolean; decision: Decision },
): { blockedInDryRun: BlockedStretch[] | undefined; effects: Effect[] } {
  const { now, group, rules } = state;
  const before = new Map(state.decision.blockedInDryRun?.map((stretch) => [stretch.id, stretch]));
  const due = planned?.overdue && rules.mode === 'dry-run' ? planned.intents.filter(({ ripe }) => ripe) : [];
  const blocked = due.flatMap(({ member, cause, action, reason, blocks: own }) => {
    const all = [...(planned?.decision.blocks ?? []), ...(group?.pool ? own : [])];
    const blocks = all.filter(({ code }) => !NOT_IN_THE_WAY.has(code));
    if (blocks.length === 0) return [];
    const { target } = member;
    const blockedBy = [...new Set(blocks.map(({ code }) => code))];
    const reasons = [reason, ...blocks.map(({ message }) => message), ...member.reasons];
    const stretch: BlockedStretch = { ...identityOf(target), cause, blockedBy };
    const earlier = before.get(target.id);
    const isNew = earlier?.cause !== cause || earlier.blockedBy.join() !== blockedBy.join();
    return [{ stretch, begun: isNew ? [{ target, cause, action, blockedBy, reasons }] : [] }];
  });

  const causes = new Map(blocked.map(({ stretch }) => [stretch.id, stretch.cause]));
  const over = [...before.values()].filter(({ id, cause }) => causes.get(id) !== cause);
  const ended = over.map(({ cause, ...target }) => {
    const member = state.members.find((each) => each.id === target.id && !isEnded(each));
    const reasons = member ? [`it is ${member.verdict}`, ...member.reasons] : ['it has ended, or has left the scope'];
    return { target: { ...target, group }, cause, verdict: member?.verdict, reasons };
  });
  return {
    blockedInDryRun: blocked.length > 0 ? blocked.map(({ stretch }) => stretch) : undefined,
    effects: [
      { type: 'audit', event: 'no-longer-due', episode: String(now), about: ended },
      { type: 'audit', event: 'would-be-blocked', episode: String(now), about: blocked.flatMap(({ begun }) => begun) },
    ],
  };
}
