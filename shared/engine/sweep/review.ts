import { recentFailures, SINKS_KEY } from '../../model/alert.ts';
import { groupBy, uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { type Heartbeat, heartbeatOf, heartbeatsAmong, type Item } from '../../model/heartbeat.ts';
import type { Job, Queue } from '../../model/job.ts';
import type { ScopeRecord } from '../../model/records.ts';
import { pagesOf } from '../../model/store.ts';
import { audienceOf, groupsOf, identityOf, type Target } from '../../model/target.ts';
import { DAY, type Instant } from '../../model/time.ts';
import { type BreakerCount, countIn, EMPTY_COUNT, nextBreaker } from '../../policy/breaker.ts';
import { TRAITS } from '../../policy/kinds.ts';
import { ownerBlocks } from '../../policy/rules/objections.ts';
import { isDueToWake, isOwedReread } from '../../policy/stopped.ts';
import {
  failedWakeTrouble,
  hasVanished,
  isLongStopped,
  nextReminder,
  sinkTrouble,
  standstillOf,
  stoppedTrouble,
  type Trouble,
  troublesOf,
  vanishedTrouble,
} from '../../policy/troubles.ts';
import { isEnded, longestGap } from '../../policy/window.ts';
import { readControls } from '../controls.ts';
import { type Engine, inherits, isOfUnknownScope, isolated, reportError, type Run } from '../engine.ts';
import { checkJobs, groupJobs } from '../jobs.ts';
import { readItems } from '../leases.ts';
import { reread } from '../observe.ts';
import { reviewPauses } from '../pauses.ts';
import { type Prices, TroubleTally } from './trouble-tally.ts';

interface ScopeSweep {
  run: Run;
  listed: number;
  /** The targets and groups that have had a check handed out, if all of them are known. */
  handedOut: Set<string> | undefined;
  listingErrors: string[];
}

interface ScopeReview extends ScopeSweep {
  last: ScopeRecord | undefined;
  count: BreakerCount;
  troubles: TroubleTally;
  onceSeen: number;
  stillSeen: number;
  hasHeartbeats: boolean;
  /** Its listing is empty, although it should not be. */
  watchesNothing: boolean;
  /** The groups with a member at work or kept, and the members of any that stand still, until the pass is over. */
  working: Set<string>;
  kept: Set<string>;
  stillMembers: { target: Target; trouble: Trouble }[];
  /** Gathered over all pages, since a group is woken as one. */
  dueToWake: Pick<Target, 'id' | 'group'>[];
}

/**
 * One pass over all heartbeats: hands out checks for what the listings left out, counts for the breaker, and alerts on
 * whatever would otherwise bill in silence. Resolves to the scopes that see nothing, but should.
 */
export async function review(
  engine: Engine,
  sweeps: ScopeSweep[],
  queue: Queue,
  startedAt: Instant,
  deadline: Deadline,
  prices?: Prices,
): Promise<string[]> {
  try {
    const names = sweeps.map(({ run }) => run.scope.name);
    const [records, sinks] = await Promise.all([
      engine.store.records('scope', names, deadline),
      engine.store.records('sinks', [SINKS_KEY], deadline),
    ]);
    const reviews = sweeps.map((each): ScopeReview => {
      const last = records.get(each.run.scope.name);
      const seen = { count: EMPTY_COUNT, onceSeen: 0, stillSeen: 0, hasHeartbeats: false, watchesNothing: false };
      const groups = { working: new Set<string>(), kept: new Set<string>(), stillMembers: [] };
      return { ...each, ...seen, last, troubles: new TroubleTally(), dueToWake: [], ...groups };
    });
    for (const failure of recentFailures(sinks.get(SINKS_KEY), deadline.clock.now()).values()) {
      reviews[0]?.troubles.add(sinkTrouble(failure));
    }
    for await (const page of pagesOf(engine.store, deadline)) {
      const strays = page.items.filter((item) => isOfUnknownScope(engine, item));
      await Promise.all(reviews.map((each) => reviewPage(each, page.items, strays, queue, startedAt)));
      for (const { id, message } of page.unreadable) {
        const summary = 'A stored item cannot be read, so its target is not checked.';
        const target = { id, name: id, reasons: [message] };
        reviews[0]?.troubles.add({ kind: 'blind', cause: 'unreadable item', summary, since: 0, target });
      }
    }
    await Promise.all(reviews.map((each) => isolated(each.run, 'waking', () => handOutWakes(each, queue))));
    await Promise.all(reviews.map((each) => isolated(each.run, 'the review', () => conclude(each, prices))));
    await reviewPauses(engine, deadline);
    return reviews.filter(isBlind).map(({ run }) => run.scope.name);
  } catch (error) {
    for (const { run } of sweeps) reportError(run, `the review: ${messageOf(error)}`, true);
    return [];
  }
}

function isBlind({ onceSeen, stillSeen, listed, listingErrors, watchesNothing }: ScopeReview): boolean {
  return watchesNothing || (onceSeen > 0 && stillSeen === 0) || (listed === 0 && listingErrors.length > 0);
}

async function reviewPage(review: ScopeReview, page: Item[], strays: Item[], queue: Queue, startedAt: Instant) {
  const { run } = review;
  const { scope, deadline } = run;
  const isOwn = (item: Item) => item.scope === scope.name;
  let items = page.filter(isOwn);
  const missed = [
    ...items.filter((item) => wasMissed(review, item, startedAt)),
    ...strays.filter((item) => inherits(run, item) && !review.handedOut?.has(item.id)),
  ];
  if (missed.length > 0) {
    await isolated(run, 'handing out checks', async () => {
      await queue.send(jobsFor(missed, scope.name, startedAt), deadline);
      // In the CLI those checks have run by now, and may have closed what was open.
      const fresh = [...(await readItems(run, missed)).values()];
      items = [...items.filter((item) => !missed.includes(item)), ...fresh.filter(isOwn)];
    });
  }
  const now = deadline.clock.now();
  const heartbeats = heartbeatsAmong(items);
  await Promise.all([
    isolated(run, 'the review', () => addTroubles(review, items)),
    isolated(run, 'the review', () => addStandstills(review, heartbeats)),
    isolated(run, 'the review', () => addLongStopped(review, heartbeats)),
    isolated(run, 'the review', () => addVanished(review, heartbeats.filter(hasVanished))),
  ]);
  for (const item of heartbeats) {
    review.hasHeartbeats = true;
    if (isDueToWake(item, { rules: scope, now })) review.dueToWake.push({ id: item.id, group: item.target.group });
    const failedWake = failedWakeTrouble(item, scope, now);
    if (failedWake) review.troubles.add(failedWake);
    if (isEnded(item)) continue;
    review.count = countIn(review.count, item, scope, now);
    if (item.timeline.every(([, verdict]) => verdict === 'unknown') || item.decision.open) continue;
    review.onceSeen++;
    if (item.verdict !== 'unknown' && item.contact !== 'stalled' && item.contact !== 'silent') review.stillSeen++;
  }
}

async function addTroubles({ run, last, troubles }: ScopeReview, items: Item[]): Promise<void> {
  const { scope, deadline } = run;
  const found = items.flatMap((item) => {
    const { open, intents = [] } = item.decision;
    const due = open?.members.flatMap(({ target, endedAt }) => (endedAt === undefined ? target : [])) ?? intents;
    const members = item.type === 'group' ? due.map(({ id }) => id) : [];
    return troublesOf(item, scope, last?.sweptAt ?? 0, deadline.clock.now()).map((trouble) => ({ trouble, members }));
  });
  const stored = await readItems(
    run,
    found.flatMap(({ members }) => members),
  );
  for (const { trouble, members } of found) {
    // A group has no owner or team. It goes by its first member's, and every other hears of a member of their own.
    const targets = members.flatMap((id) => heartbeatOf(stored.get(id))?.target ?? []);
    const [first, ...others] = uniqueBy(targets, audienceOf);
    const { target } = trouble;
    troubles.add(
      first && target ? { ...trouble, target: { ...target, owner: first.owner, team: first.team } } : trouble,
    );
    for (const other of others.filter(({ owner, team }) => owner ?? team)) {
      if (target) troubles.add({ ...trouble, target: { ...target, ...identityOf(other), group: target.name } });
    }
  }
}

async function addStandstills(review: ScopeReview, heartbeats: Heartbeat[]): Promise<void> {
  const { engine, scope, deadline } = review.run;
  const now = deadline.clock.now();
  const found = heartbeats.flatMap((heartbeat) => {
    const { target, verdict } = heartbeat;
    const works = (verdict === 'busy' || verdict === 'stuck') && !isEnded(heartbeat);
    if (works && target.group && !target.group.pool) review.working.add(target.group.id);
    const isKept = !isEnded(heartbeat) && now < (heartbeat.keep?.until ?? 0);
    if (isKept) for (const { id } of groupsOf(target)) review.kept.add(id);
    const trouble = isKept ? undefined : standstillOf(heartbeat, scope, engine.command, now);
    return trouble ? [{ target, trouble }] : [];
  });
  if (found.length === 0) return;
  const targets = found.map(({ target }) => target);
  const situation = { rules: scope, controls: await readControls(engine, scope.name, targets, deadline), now };
  for (const { target, trouble } of found) {
    if (ownerBlocks(target, situation).some(({ code }) => code === 'hold' || code === 'protect')) continue;
    if (groupsOf(target).length > 0) review.stillMembers.push({ target, trouble });
    else review.troubles.add(trouble);
  }
}

async function addLongStopped({ run, troubles }: ScopeReview, heartbeats: Heartbeat[]): Promise<void> {
  const { engine, scope, deadline } = run;
  const now = deadline.clock.now();
  const due = heartbeats.filter((each) => isLongStopped(each, scope, now));
  if (due.length === 0) return;
  const keyOf = ({ id }: Heartbeat) => `stopped ${id}`;
  const stamps = await engine.store.records('stamp', due.map(keyOf), deadline);
  await Promise.all(
    due.map(async (heartbeat) => {
      const last = stamps.get(keyOf(heartbeat))?.at;
      const at = nextReminder(last, scope, now);
      if (at !== last) await engine.store.update('stamp', keyOf(heartbeat), () => ({ at }), deadline);
      const trouble = stoppedTrouble(heartbeat, at, now);
      if (trouble) troubles.add(trouble);
    }),
  );
}

/** One that left may have been meant to, and is told of once. Those that left the scope empty are, for as long as they run. */
async function addVanished(review: ScopeReview, vanished: Heartbeat[]): Promise<void> {
  const { run, last, listed, troubles } = review;
  const isAmongLast = ({ goneAt = 0 }: Heartbeat) => listed === 0 && goneAt >= (last?.matched?.at ?? 0);
  const asked = vanished.filter((each) => isAmongLast(each) && !TRAITS[each.target.kind].static);
  const answerFor = await reread(
    run,
    asked.map(({ target }) => target),
  );
  for (const heartbeat of vanished) {
    if (answerFor(heartbeat.id).state === 'gone') continue;
    const trouble = vanishedTrouble(heartbeat);
    review.watchesNothing ||= isAmongLast(heartbeat);
    if (isAmongLast(heartbeat) || run.deadline.clock.now() - trouble.since < DAY) troubles.add(trouble);
  }
}

function wasMissed({ handedOut, run }: ScopeReview, item: Item, startedAt: Instant): boolean {
  const { open, warning, blockedSince } = item.decision;
  const isLive = item.type === 'target' ? !isEnded(item) : (warning ?? blockedSince) !== undefined;
  if (!isLive && !open) return item.type === 'target' && isOwedReread(item, startedAt);
  if (handedOut) return !handedOut.has(item.id);
  return open !== undefined || startedAt - item.observedAt > 2 * run.scope.interval;
}

function jobsFor(items: Item[], scope: string, issuedAt: Instant): Job[] {
  const targets = items.flatMap((item) => (item.type === 'target' ? [item.target] : []));
  const groups = items.flatMap((item) => (item.type === 'group' ? [{ group: item.group, members: [] }] : []));
  return [...checkJobs(targets, { scope, issuedAt, reread: true }), ...groupJobs(groups, { scope, issuedAt })];
}

async function handOutWakes({ run: { scope, deadline }, dueToWake }: ScopeReview, queue: Queue): Promise<void> {
  const jobs = [...groupBy(dueToWake, ({ id, group }) => group?.id ?? id).values()].map(
    ([{ id, group }, ...others]): Job => ({
      type: 'wake',
      scope: scope.name,
      group,
      ids: [id, ...others.map((other) => other.id)],
    }),
  );
  if (jobs.length > 0 && scope.provider.start) await queue.send(jobs, deadline);
}

async function conclude(review: ScopeReview, prices: Prices | undefined): Promise<void> {
  const { run, count, listed, listingErrors, troubles, hasHeartbeats } = review;
  const { engine, scope, deadline } = run;
  const { selection } = scope;
  const now = deadline.clock.now();
  const record = await engine.store.update(
    'scope',
    scope.name,
    (last) => ({
      alerted: {},
      ...last,
      sweptAt: now,
      listed,
      breaker: nextBreaker(last?.breaker, count, scope, now),
      matched: listed > 0 || (hasHeartbeats && !last?.matched) ? { at: now, selection } : last?.matched,
      emptySince: listed > 0 ? undefined : (last?.emptySince ?? now),
    }),
    deadline,
  );
  const { breaker, matched, emptySince = Infinity } = record ?? {};
  const { open } = breaker ?? {};
  if (open) {
    const summary = `The breaker is open, so nothing is ended for being hung: ${open.reason}. Check lastcall's own route to them.`;
    troubles.add({ kind: 'breaker', cause: 'breaker', summary, since: open.since });
  }
  if (listingErrors.length > 0) {
    const summary = `The sweep failed, so targets may be billing unseen: ${listingErrors.join('; ')}`;
    troubles.add({ kind: 'blind', cause: 'listing', summary, since: 0 });
  } else if (!review.watchesNothing && (!matched || matched.selection !== selection)) {
    const since = emptySince + longestGap(scope);
    const summary = `The scope has matched nothing since it was ${matched ? 'changed' : 'first swept'}. Check its filters with "lastcall scan".`;
    review.watchesNothing = since <= now;
    if (review.watchesNothing) troubles.add({ kind: 'blind', cause: 'no targets', summary, since });
  }
  for (const { target, trouble } of review.stillMembers) {
    // A head that waits for its working nodes is how clusters run.
    const waits = trouble.cause === 'quiet' && target.group !== undefined && review.working.has(target.group.id);
    if (!waits && !groupsOf(target).some(({ id }) => review.kept.has(id))) troubles.add(trouble);
  }
  await troubles.raise(run, prices);
}
