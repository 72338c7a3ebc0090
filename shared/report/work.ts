import { groupBy } from '../model/collections.ts';
import { labelOf } from '../model/target.ts';
import { printable } from '../model/text.ts';
import type { CommonWork, TargetView } from './reply.ts';

const MANY = 3;
const EXAMPLES = 5;

/** Anyone's job can go by these names, so calling one background would have jobs stopped. */
const JOB_NAMES = {
  interpreters: '(ba|da|a|z|k|c|tc|fi)?sh|(i?python|pypy|perl|ruby|php|lua)[\\d.]*|node(js)?|java|julia|R(script)?',
  tools: 'sleep|n?vim?|nano|emacs|ssh|rsync|curl|wget|make|watch|tail|timeout|docker|podman|kubectl|torchrun',
  applications: 'Jupyter|Ray|SkyPilot|dstack|Slurm|VS Code|vLLM|TGI|Triton|Ollama',
  'applications that could not be asked':
    'jupyter.*|ipykernel.*|ray::.*|.*skylet|dstack-.*|slurm.*|code-server|vllm.*|VLLM::.*|text-generation-.*|tritonserver|ollama',
};
const ANY_JOB = new RegExp(`^(${Object.values(JOB_NAMES).join('|')})$`);

/** `eval.py (ubuntu), vim (ana) and 3 more` */
export function workText({ work = [], moreWork }: Pick<TargetView, 'work' | 'moreWork'>): string {
  const named = work.map(({ program, user }) => `${program} (${user})`).join(', ');
  return moreWork ? `${named} and ${moreWork} more` : named;
}

/** A `TargetView` is one. */
interface Occupied extends Pick<TargetView, 'id' | 'name' | 'label' | 'verdict' | 'group' | 'moreWork'> {
  work?: { program: string }[] | undefined;
}

/**
 * The programs that alone keep many machines quiet, as an unknown agent does. `lists` holds each scope's `background`.
 * A group counts as one machine, since one job may span it.
 */
export function commonWorkOf(targets: Occupied[], lists: string[][]): CommonWork | undefined {
  const quiet = targets.filter(({ verdict, moreWork }) => verdict === 'quiet' && !moreWork);
  const shared = new Set(onMany(quiet).map(({ program }) => program));
  const programs = onMany(
    quiet.filter(({ work = [] }) => work.every(({ program }) => shared.has(program) || ANY_JOB.test(program))),
  );
  if (programs.length === 0) return undefined;
  // The line replaces the top-level list, which is part of every scope's.
  const listed = [...new Set(lists[0])].filter((name) => lists.every((list) => list.includes(name)));
  const names = [...listed, ...programs.map(({ program }) => program)];
  return { programs, listed, line: `background: [${names.map(yamlText).join(', ')}]` };
}

function onMany(targets: Occupied[]): CommonWork['programs'] {
  const sightings = targets.flatMap((target) =>
    [...new Set(target.work?.map(({ program }) => program))]
      .filter(canBeListed)
      .map((program) => ({ program, target })),
  );
  return [...groupBy(sightings, ({ program }) => program)]
    .filter(([, same]) => new Set(same.map(({ target }) => target.group ?? target.id)).size >= MANY)
    .map(([program, same]) => ({
      program,
      count: same.length,
      examples: same.slice(0, EXAMPLES).map(({ target }) => labelOf(target)),
    }))
    .sort((one, other) => other.count - one.count);
}

/** A process names itself, and in the list a `*` would match other programs too. */
const canBeListed = (name: string) => !ANY_JOB.test(name) && /^[^*?]+$/.test(name) && printable(name) === name;

const yamlText = (text: string) => (/^(?!(true|false|null)$)[a-z][\w.-]*$/i.test(text) ? text : JSON.stringify(text));

/** `advice` leads up to the `line`. */
export function commonWorkWords({ programs }: CommonWork): { finding: string; advice: string } {
  const each = programs.map(
    ({ program, count, examples }) =>
      `${program} keeps ${count} machines quiet (${examples.join(', ')}${count > examples.length ? ', …' : ''})`,
  );
  const what = programs.length === 1 ? 'it is' : 'each is';
  return {
    finding: each.join('; '),
    advice: `If ${what} part of the machine and nobody's job, they can be ended as idle. Put this under policy, in place of any background line there:`,
  };
}
