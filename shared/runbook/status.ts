import { readPauses } from '../engine/pauses.ts';
import { scan } from '../engine/scan.ts';
import { type Heartbeat, heartbeatsAmong } from '../model/heartbeat.ts';
import type { UnreadableItem } from '../model/store.ts';
import { DAY } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import { lasts } from '../policy/rules/objections.ts';
import { stillBillsSince } from '../policy/stopped.ts';
import { longestGap } from '../policy/window.ts';
import type { Pauses, TargetView } from '../report/reply.ts';
import { historyEntryOf, isoTime, optionalTime } from '../report/view.ts';
import { find, runFor } from './find.ts';
import { type Answer, chosenScopes, type CommandContext, type Page, settingsOf } from './installation.ts';
import { errorsOf, viewsOf } from './views.ts';

const EXPLAINED_HISTORY = 20;

/** What the last checks recorded. It looks at no target. */
export async function statusCommand(
  context: CommandContext,
  args: Page & { scope?: string; timelines?: boolean },
): Promise<Answer> {
  const { installation, deadline } = context;
  const scopes = chosenScopes(settingsOf(context), args.scope);
  const names = scopes.map(({ name }) => name);
  const store = await installation.store();
  const now = deadline.clock.now();
  const heartbeats: Heartbeat[] = [];
  const unreadable: UnreadableItem[] = [];
  let { cursor } = args;
  do {
    const page = await store.page(cursor, deadline);
    heartbeats.push(
      ...heartbeatsAmong(page.items).filter((each) => names.includes(each.scope) && isCurrent(each, now)),
    );
    unreadable.push(...page.unreadable);
    cursor = page.cursor;
  } while (cursor !== undefined && heartbeats.length < (args.limit ?? Infinity));

  const [records, pauses] = await Promise.all([store.records('scope', names, deadline), pausesOf(context)]);
  const views = (await viewsOf(context, heartbeats)).filter(({ goneAt, step }) => !goneAt || step !== 'watching');
  return {
    targets: args.timelines ? withTimelines(views, heartbeats) : views,
    errors: errorsOf(unreadable),
    scopes: scopes.map((scope) => {
      const { name, mode } = scope;
      const record = records.get(name);
      const overdue = record !== undefined && now - record.sweptAt > longestGap(scope);
      return { name, mode, sweptAt: optionalTime(record?.sweptAt), overdue, breaker: record?.breaker.open?.reason };
    }),
    ...pauses,
    store: store.name,
    next: cursor,
  };
}

/** What we ended stays in view for a day, or for as long as it still bills. */
function isCurrent(heartbeat: Heartbeat, now: number): boolean {
  const { goneAt, decision, target } = heartbeat;
  if (stillBillsSince(heartbeat) !== undefined) return true;
  // A member that is no longer listed may be one that its group's open action is ending.
  if (decision.confirmedAt === undefined) return goneAt === undefined || target.group !== undefined;
  return now - decision.confirmedAt < (TRAITS[target.kind].static ? 30 * DAY : DAY);
}

/** Since the last sweep of any of these scopes. `Infinity` if there has been none. */
export async function timeSinceSweep({ installation, deadline }: CommandContext, scopes: { name: string }[]) {
  const names = scopes.map(({ name }) => name);
  const records = await (await installation.store()).records('scope', names, deadline);
  return deadline.clock.now() - Math.max(...[...records.values()].map(({ sweptAt }) => sweptAt));
}

/** Those that last. */
export async function pausesOf(context: CommandContext): Promise<Pauses> {
  const { installation, deadline } = context;
  const { pauses } = await readPauses({ store: await installation.store(), scopes: settingsOf(context) }, deadline);
  const all = pauses
    .filter((pause) => lasts(pause, deadline.clock.now()))
    .map(({ alertAtEnd: _, ...pause }) => ({
      ...pause,
      since: isoTime(pause.since),
      until: optionalTime(pause.until),
    }));
  const own = all.filter(({ scope }) => scope !== undefined);
  return { paused: all.find(({ scope }) => scope === undefined), pausedScopes: own.length > 0 ? own : undefined };
}

export async function explainCommand(context: CommandContext, args: { target: string }): Promise<Answer> {
  const { installation, deadline } = context;
  const found = await find(context, args.target);
  const store = await installation.store();
  const ids = found.targets.map(({ id }) => id);
  const [stored, { entries }] = await Promise.all([
    store.items(ids, deadline),
    store.history({ id: found.id, limit: EXPLAINED_HISTORY }, deadline),
  ]);
  const items = stored.items.length > 0 ? stored.items : await scan(await runFor(context, found), found.targets);
  const targets = withTimelines(await viewsOf(context, items), heartbeatsAmong(items));
  return { targets, errors: errorsOf(stored.unreadable), history: entries.map(historyEntryOf), store: store.name };
}

function withTimelines(views: TargetView[], heartbeats: Heartbeat[]): TargetView[] {
  const timelines = new Map(heartbeats.map(({ id, timeline }) => [id, timeline]));
  return views.map((view) => ({
    ...view,
    timeline: timelines.get(view.id)?.map(([at, verdict]) => ({ at: isoTime(at), verdict })),
  }));
}
