import type { Command } from './command.ts';

/** Whether a text is one of these patterns, in which `*` matches anything. */
export function matcher(patterns: string[]): (text: string) => boolean {
  const parts = patterns.map((pattern) => pattern.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '.*'));
  const expression = new RegExp(`^(?:${parts.join('|')})$`, 's');
  return (text) => patterns.length > 0 && expression.test(text);
}

/** Where packages and vendors' installers put things, and users do not. */
const INSTALLED = /^\/(usr\/(?!local\/|src\/)|s?bin\/|lib(64)?\/|snap\/|var\/lib\/waagent\/|opt\/.*\/s?bin\/[^/.]*$)/;

/** Where administrators put programs. */
const SHARED_BIN = /^\/(?!home\/|root\/)(.*\/)?s?bin\/[^/]*$/;

/** A name is not enough if the program looks like a user's own: a script of theirs, or a plain word such as `./monit`. */
function isGenuine({ program, path, isScript }: Command): boolean {
  if (INSTALLED.test(path)) return true;
  return !isScript && (!path.includes('/') || SHARED_BIN.test(path) || /[-_:]/.test(program));
}

function kindOf(entry: string) {
  if (entry.includes(' ')) return 'line';
  if (/\/|^module:|\.egg$/.test(entry)) return 'path';
  return entry.endsWith('.service') ? 'unit' : 'name';
}

/** Reads one of the lists in `background.ts`. */
export function knownList(lines: Record<string, string | string[]>) {
  const entries = Object.values(lines).flatMap((line) => (typeof line === 'string' ? line.split(' ') : line));
  const only = (kind: ReturnType<typeof kindOf>) => matcher(entries.filter((entry) => kindOf(entry) === kind));
  const [hasName, hasPath, hasLine, hasUnit] = [only('name'), only('path'), only('line'), only('unit')];
  return {
    has(command: Command) {
      const { program, path, args } = command;
      if (hasPath(path) || hasPath(`module:${path}`)) return true;
      return (hasName(program) || hasLine([program, ...args].join(' '))) && isGenuine(command);
    },
    hasName,
    hasUnit: (unit: string | undefined) => unit !== undefined && hasUnit(unit),
  };
}
