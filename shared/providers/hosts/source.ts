import { readTextFile } from '../../config/files.ts';
import { UsageError } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import { MAX_BYTES, MAX_LINE_LENGTH, MAX_LINES } from './limits.ts';

export interface Place {
  file: string;
  line?: number;
}

export interface Line extends Place {
  text: string;
}

export interface Source {
  file: string;
  text: string;
  lines: string[];
}

export function placeName({ file, line }: Place): string {
  return line === undefined ? file : `${file}:${line}`;
}

export function fault(place: Place, problem: string): UsageError {
  return new UsageError(printable(`${placeName(place)}: ${problem}`));
}

export async function readSource(file: string): Promise<Source> {
  const lines = (await readTextFile(file, MAX_BYTES)).split(/\r\n?|\n/, MAX_LINES + 1);
  if (lines.length > MAX_LINES) throw fault({ file }, `it has more lines than the limit of ${MAX_LINES}. Split it.`);
  return { file, lines, text: lines.join('\n') };
}

/** Trimmed and numbered, without blank lines and those that are all comment. A pasted no-break space is a space. */
export function* linesOf({ file, lines }: Source): Generator<Line> {
  for (const [index, written] of lines.entries()) {
    const text = written.replaceAll('\u00a0', ' ').trim();
    if (text && !text.startsWith('#')) yield { file, line: index + 1, text };
  }
}

export function* shortLinesOf(source: Source): Generator<Line> {
  for (const line of linesOf(source)) {
    if (line.text.length > MAX_LINE_LENGTH) {
      throw fault(line, `the line is longer than the limit of ${MAX_LINE_LENGTH} characters. Break it up.`);
    }
    yield line;
  }
}

const PIECE = /\s+|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\]+)|./gs;

/**
 * Splits as Ansible does, up to a word that starts with `#`. A fault quotes no text. shell-quote would also split at
 * `;`, `&` and `|`, as in a password, and would pass over a quote that is left open.
 */
export function shellWords(text: string, place: Place): string[] {
  const words: string[] = [];
  let inWord = false;
  for (const [piece, single, double, escaped, bare] of text.matchAll(PIECE)) {
    if (!inWord && bare?.startsWith('#')) break;
    const value = single ?? double?.replace(/\\(["\\])/g, '$1') ?? escaped ?? bare;
    if (value !== undefined) words.push(inWord ? `${words.pop() ?? ''}${value}` : value);
    else if (piece.trim()) throw fault(place, `a ${piece} is left open. Close it, or remove it.`);
    inWord = value !== undefined;
  }
  return words;
}
