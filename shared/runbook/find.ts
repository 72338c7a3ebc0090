import { didYouMean } from '../config/suggest.ts';
import { type Run, startRun } from '../engine/engine.ts';
import { listSlice } from '../engine/sweep/sweep.ts';
import { exactNameOf } from '../model/alert.ts';
import { uniqueBy } from '../model/collections.ts';
import { UsageError } from '../model/errors.ts';
import { heartbeatsAmong } from '../model/heartbeat.ts';
import { pagesOf } from '../model/store.ts';
import { type GroupRef, groupsOf, type Identity, identityOf, type Target } from '../model/target.ts';
import { printable } from '../model/text.ts';
import { stoppedAt } from '../policy/stopped.ts';
import { isEnded } from '../policy/window.ts';
import type { CommandContext } from './installation.ts';

const SUGGESTED_FROM = 10_000;
const MOST_OFFERED = 10;

interface Candidate {
  target: Target;
  scope: string;
  ended: boolean;
  /** By lastcall, so it can be woken. */
  stopped?: boolean;
}

/** One target, or a group with its known members. */
export interface Found extends Identity {
  scope: string;
  group?: GroupRef;
  targets: [Target, ...Target[]];
  /** Only the store still knows it. */
  ended: boolean;
}

type Naming = (target: Target) => { name: string; group?: GroupRef }[];

/** A node that goes by its cluster's name stands for the whole cluster. */
const byLabel: Naming = (target) => {
  const groups = groupsOf(target).flatMap((group) => (group.label ? { name: group.label, group } : []));
  const { label } = target;
  return label === undefined || groups.some(({ name }) => name === label) ? groups : [...groups, { name: label }];
};

const byFamiliarName: Naming = (target) => [...byLabel(target), ...(target.aliases ?? []).map((name) => ({ name }))];

/** The ways to name something, from the most exact. The first that fits anything decides. */
const NAMINGS: Naming[] = [
  ({ id }) => [{ name: id }],
  (target) => groupsOf(target).map((group) => ({ name: group.id, group })),
  ({ name }) => [{ name }],
  (target) => groupsOf(target).map((group) => ({ name: group.name, group })),
  byFamiliarName,
];

/**
 * What an operator means by a word. The providers are asked only if the store knows no live target by it. A familiar name
 * may also be that of a stopped machine, or of one too new for the store, so a command that could do harm names the
 * `namesakes` that it must rule out.
 */
export async function find(context: CommandContext, word: string, namesakes?: 'stopped' | 'all'): Promise<Found> {
  const fits = ({ name }: { name: string }) => name.toLowerCase() === word.toLowerCase();
  const candidates: Candidate[] = [];
  const names = new Set<string>();
  const consider = (candidate: Candidate) => {
    const own = NAMINGS.flatMap((naming) => naming(candidate.target));
    if (own.some(fits)) candidates.push(candidate);
    for (const { name } of own) if (names.size < SUGGESTED_FROM) names.add(name);
  };

  await eachStored(context, word, consider);
  const isFamiliar = ({ target }: Candidate) => byFamiliarName(target).some(fits);
  const isSettled = candidates.some(({ ended }) => !ended) && !(namesakes === 'all' && candidates.some(isFamiliar));
  const errors = isSettled ? [] : await eachListed(context, consider);
  const live = candidates.filter(({ ended }) => !ended);
  const stopped = candidates.filter((each) => each.stopped);
  const likeliest = [live, stopped].find((some) => some.length > 0) ?? candidates;
  const namedBy = (naming: Naming, among = likeliest) =>
    among.flatMap((candidate) =>
      naming(candidate.target)
        .filter(fits)
        .map(({ group }) => ({ ...candidate, group })),
    );
  for (const named of NAMINGS.map((naming) => namedBy(naming))) {
    // A group belongs to the scope that ends it, not to one whose targets it only vetoes.
    const first = named.find(({ target, group }) => group?.id === target.group?.id) ?? named[0];
    if (!first) continue;
    // Whoever reads a label in a warning must not hold or reap something else by it. What alerts give always works.
    const handles = first.group ? [first.group.id] : [first.target.id, exactNameOf(first.target)];
    const isHandle = handles.some((name) => fits({ name }));
    const covered = new Set(named.map(({ target }) => target.id));
    const labelled = namedBy(byLabel, namesakes ? [...likeliest, ...stopped] : likeliest);
    const rivals = isHandle ? [] : labelled.filter(({ target }) => !covered.has(target.id));
    refuseSeveral(word, [...named, ...rivals]);
    const [, ...others] = uniqueBy([first, ...named], ({ target }) => target.id).map(({ target }) => target);
    const { group } = first;
    const { owner, team } = first.target;
    const identity = group ? { ...identityOf(group), owner, team } : identityOf(first.target);
    return { ...identity, scope: first.scope, group, targets: [first.target, ...others], ended: first.ended };
  }
  const message = `No target or group is called ${word}.${didYouMean(word, names) || completions(word, names)}`;
  if (errors.length === 0) throw new UsageError(printable(`${message} "lastcall status" lists them.`));
  throw new Error(printable(`${message} Not every scope could be listed: ${errors.join('; ')}`));
}

function refuseSeveral(word: string, named: (Candidate & { group?: GroupRef })[]): void {
  const choices = uniqueBy(named, ({ target, group }) => (group ?? target).id).map(
    ({ target, group, scope, stopped }) => {
      const whose = target.owner ?? target.team;
      return `${(group ?? target).id} (${whose ? `${whose}'s, ` : ''}${stopped ? 'stopped, ' : ''}in ${scope})`;
    },
  );
  if (choices.length < 2) return;
  throw new UsageError(
    printable(`${word} names ${choices.length} things. Give one of: ${choices.slice(0, MOST_OFFERED).join(', ')}`),
  );
}

/** For half a name, which is too far from the whole to count as a slip. */
function completions(word: string, names: Set<string>): string {
  const longer = [...names].filter((name) => word.length > 2 && name.toLowerCase().startsWith(word.toLowerCase()));
  const shortest = longer.sort((one, other) => one.length - other.length).slice(0, 3);
  return shortest.length > 0 ? ` Did you mean ${shortest.join(' or ')}?` : '';
}

/** Every heartbeat, unless one has this id. */
export async function eachStored(
  { installation, deadline }: CommandContext,
  id: string | undefined,
  consider: (each: Candidate) => void,
) {
  const store = await installation.store();
  const scopes = new Set(installation.config.scopes.map(({ settings }) => settings.name));
  const exact = id === undefined ? [] : heartbeatsAmong((await store.items([id], deadline)).items);
  for await (const { items } of exact.length > 0 ? [{ items: exact }] : pagesOf(store, deadline)) {
    for (const heartbeat of heartbeatsAmong(items).filter(({ scope }) => scopes.has(scope))) {
      const { target, scope } = heartbeat;
      consider({ target, scope, ended: isEnded(heartbeat), stopped: stoppedAt(heartbeat) !== undefined });
    }
  }
}

async function eachListed({ installation, deadline }: CommandContext, consider: (each: Candidate) => void) {
  const engine = await installation.engine();
  const runs = engine.scopes.map((scope) => startRun(engine, scope, deadline));
  await Promise.all(
    runs.map(async (run) => {
      let cursor: string | undefined;
      do {
        const slice = await listSlice(run, cursor, 1);
        for (const target of slice.targets) consider({ target, scope: run.scope.name, ended: false });
        cursor = slice.cursor;
      } while (cursor !== undefined);
    }),
  );
  return runs.flatMap(({ errors }) => errors.map(({ scope, message }) => `${scope}: ${message}`));
}

export async function runFor({ installation, deadline }: CommandContext, found: Found): Promise<Run> {
  const engine = await installation.engine();
  const scope = engine.scopes.find(({ name }) => name === found.scope);
  if (!scope) throw new UsageError(`Scope ${found.scope} is no longer in the config.`);
  return startRun(engine, scope, deadline);
}
