import { call, type Run } from '../engine/engine.ts';
import { reap } from '../engine/requests.ts';
import { storedMembers } from '../engine/roster.ts';
import { holdCommands } from '../model/alert.ts';
import { UsageError } from '../model/errors.ts';
import { fullName, type Target } from '../model/target.ts';
import { counted, printable } from '../model/text.ts';
import { MINUTE } from '../model/time.ts';
import type { TargetView } from '../report/reply.ts';
import { brief } from '../report/screen.ts';
import { find, type Found, runFor } from './find.ts';
import type { Answer, CommandContext } from './installation.ts';
import { viewsOf } from './views.ts';

const MOST_NAMED = 10;

export async function reapCommand(
  context: CommandContext,
  { target, ...options }: Omit<Parameters<typeof reap>[1], 'targets'> & { target: string },
): Promise<Answer> {
  const found = await find(context, target, 'all');
  const run = await runFor(context, found);
  const { targets, apart } = await membersToReap(run, found);
  const blocks = await reap(run, { targets, ...options });

  const views = (await viewsOf(context, await storedMembers(run, targets))).map((view) =>
    blocks.length > 0 ? { ...view, blocks, blockedBy: [...new Set(blocks.map(({ code }) => code))] } : view,
  );
  const isConfirmed = views.every(({ step }) => step === 'confirmed');
  const outcome = isConfirmed ? 'has been ended.' : 'is being ended. The sweep follows it until it is confirmed.';
  const subject = apart.length > 0 ? `Part of ${fullName(found)}` : fullName(found);
  const message = run.errors.length > 0 ? undefined : `${subject} ${outcome}`;
  const details = [...stillOpen(run, targets, views), ...(apart.length > 0 ? [leftOut(found, apart)] : [])];
  return { targets: views, errors: run.errors, message, details, store: run.engine.store.name };
}

/** A member that lives and dies with another group vetoes this reap, and is left to a reap of its own. */
async function membersToReap(run: Run, found: Found): Promise<{ targets: Found['targets']; apart: Target[] }> {
  const { group } = found;
  if (!group) return { targets: found.targets, apart: [] };
  const listed = await call(run, 'listing the group', (by) => run.scope.provider.members(group, by));
  const members = listed.length > 0 ? listed : [found.targets[0]];
  const [first, ...others] = members.filter((member) => member.group?.id === group.id);
  const apart = members.filter((member) => member.group?.id !== group.id);
  if (!first) throw new UsageError(printable(leftOut(found, apart)));
  return { targets: [first, ...others], apart };
}

function leftOut(found: Found, apart: Target[]): string {
  const names = [...new Set(apart.map((member) => (member.group ?? member).name))];
  const shown = `${names.slice(0, MOST_NAMED).join(', ')}${names.length > MOST_NAMED ? ', …' : ''}`;
  return `A reap of ${fullName(found)} leaves out ${counted(apart.length, 'member')} that it shares or only vetoes. Reap by name: ${shown}.`;
}

/** Whoever sees a reap fail takes it to be over, unless they are told. */
function stillOpen({ engine, deadline }: Run, targets: Target[], views: TargetView[]): string[] {
  return targets.flatMap((target) => {
    const lapsesAt = views.find(({ id }) => id === target.id)?.lapsesAt;
    if (lapsesAt === undefined) return [];
    const [hold = ''] = holdCommands(engine.command, target, deadline.clock.now(), MINUTE);
    return `The reap of ${fullName(target)} stays open: sweeps try it again while it is as you saw it, until it lapses at ${brief(lapsesAt)}. A hold or pause of any length cancels it: ${hold}`;
  });
}
