import { groupBy } from '../../../model/collections.ts';
import { fitsWildcards } from '../../../model/text.ts';
import { localUser } from '../entry.ts';
import { MAX_PATTERN_BLOCKS } from '../limits.ts';
import { fault } from '../source.ts';
import type { Block, Directive } from './openssh-blocks.ts';

export interface Options {
  /** The first value of each setting. `ProxyJump` and `ProxyCommand` compete for one place, `proxy`. */
  first: Map<string, Directive>;
  identityFiles: Directive[];
  /** A `Match` that would decide where we connect, and that cannot be judged without running something. */
  undecided?: Directive;
}

interface Subject {
  alias: string;
  user?: string;
  final: boolean;
  options: Options;
}

export function isPattern(word: string): boolean {
  return /^!|[*?]/.test(word);
}

/** Stands in for the library's `compute`, which runs commands, looks names up and tries every block on every host. */
export function optionsFinder(blocks: Block[]): (alias: string, user?: string) => Options {
  const numbered = blocks.map((block, order) => ({ ...block, order })).filter(({ settings }) => settings.length > 0);
  const namesOf = ({ conditions }: Block) =>
    conditions.find(({ keyword, words }) => keyword === 'host' && !words.some(isPattern))?.words;
  const general = numbered.filter((block) => !namesOf(block));
  const byName = groupBy(
    numbered.flatMap((block) => namesOf(block)?.map((name) => ({ name: name.toLowerCase(), block })) ?? []),
    ({ name }) => name,
  );
  const excess = general[MAX_PATTERN_BLOCKS]?.settings[0];
  if (excess) {
    throw fault(excess.place, `more blocks have a wildcard than the limit of ${MAX_PATTERN_BLOCKS}. Merge some.`);
  }
  const hasFinalPass = blocks.some(({ conditions }) =>
    conditions.some(({ keyword, words }) => keyword === 'match' && words.some((word) => /^final$/i.test(word))),
  );

  function pass(name: string, subject: Subject): void {
    const named = byName.get(name)?.map(({ block }) => block) ?? [];
    const judged = new Map<Directive, boolean | undefined>();
    for (const block of [...named, ...general].sort((a, b) => a.order - b.order)) {
      for (const condition of block.conditions) {
        if (judged.has(condition)) continue;
        judged.set(condition, condition.keyword === 'host' ? listed(condition.words, name) : match(condition, subject));
      }
      if (block.conditions.some((condition) => judged.get(condition) === false)) continue;
      const doubt = block.conditions.find((condition) => judged.get(condition) === undefined);
      apply(block, subject, doubt);
    }
  }

  return (alias, user) => {
    const options: Options = { first: new Map(), identityFiles: [] };
    pass(alias, { alias, user, final: false, options });
    if (hasFinalPass) pass(hostNameOf(alias, options), { alias, user, final: true, options });
    return options;
  };
}

export function hostNameOf(alias: string, { first }: Options): string {
  return (first.get('hostname')?.words[0].replaceAll('%h', () => alias) ?? alias).toLowerCase();
}

function apply({ settings }: Block, { options, final }: Subject, doubt: Directive | undefined): void {
  for (const setting of settings) {
    const slot = setting.keyword.startsWith('proxy') ? 'proxy' : setting.keyword;
    if (slot === 'identityfile') options.identityFiles.push(setting);
    // By the final pass, ssh has settled on the host name.
    else if (options.first.has(slot) || (final && slot === 'hostname')) continue;
    else if (doubt) options.undecided ??= doubt;
    else options.first.set(slot, setting);
  }
}

/** Undefined when it hangs on a criterion that we do not evaluate, such as `exec`. */
function match({ words }: Directive, { alias, user, final, options }: Subject): boolean | undefined {
  const rest = words.map((word) => word.toLowerCase());
  const values: Record<string, (() => string) | undefined> = {
    host: () => hostNameOf(alias, options),
    originalhost: () => alias,
    user: () => user ?? options.first.get('user')?.words[0] ?? localUser(),
    localuser: localUser,
  };
  let decided = true;
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const criterion = word.replace(/^!/, '');
    let holds: boolean | undefined;
    if (criterion === 'all') holds = true;
    else if (criterion === 'final' || criterion === 'canonical') holds = final;
    else {
      const patterns = (rest.shift() ?? '').split(',');
      const value = Object.hasOwn(values, criterion) ? values[criterion]?.() : undefined;
      holds = value === undefined ? undefined : listed(patterns, value.toLowerCase());
    }
    if (holds === undefined) decided = false;
    else if (holds === word.startsWith('!')) return false;
  }
  return decided || undefined;
}

function listed(patterns: string[], name: string): boolean {
  const hits = patterns.filter((pattern) => fitsWildcards(pattern.replace(/^!/, '').toLowerCase(), name));
  return hits.length > 0 && !hits.some((pattern) => pattern.startsWith('!'));
}
