import { styleText } from 'node:util';
import stringWidth from 'string-width';
import { printable } from '../model/text.ts';
import { formatDuration, formatInstant, type Instant, SECOND } from '../model/time.ts';

/** Where text is shown. A pipe or a file has no width and no colour. */
export interface Screen {
  width: number;
  colour: boolean;
  now: Instant;
}

export type Style = 'bold' | 'dim' | 'green' | 'yellow' | 'red' | 'cyan' | 'magenta';

/** Text that may be a user's. It is made printable before it is styled, so no caller can forget to. */
export type Cell = string | { text: string; style: Style | undefined };

const STYLES: Record<string, Style> = {
  busy: 'green',
  ok: 'green',
  confirmed: 'green',
  quiet: 'cyan',
  stuck: 'magenta',
  idle: 'yellow',
  pending: 'yellow',
  orphaned: 'yellow',
  warned: 'yellow',
  warning: 'yellow',
  'would-be-blocked': 'yellow',
  hung: 'red',
  acting: 'red',
  acted: 'red',
  failed: 'red',
  'hook-failed': 'red',
  'would-have-interrupted': 'yellow',
};

/** A verdict, step, event or state, in its usual colour. */
export const marked = (word: string): Cell => ({ text: word, style: STYLES[word] });

export const textOf = (cell: Cell) => printable(typeof cell === 'string' ? cell : cell.text);

export function painted({ colour }: Pick<Screen, 'colour'>, cell: Cell): string {
  const text = textOf(cell);
  if (!colour || typeof cell === 'string' || !cell.style || !text) return text;
  return styleText(cell.style, text, { validateStream: false });
}

/** As many pieces on a line as fit, and none broken in two. */
export function packed(pieces: string[], gap: string, width: number): string[] {
  const lines: string[][] = [];
  let used = 0;
  for (const piece of pieces) {
    const own = stringWidth(piece);
    const line = used + gap.length + own <= width ? lines.at(-1) : undefined;
    if (line) line.push(piece);
    else lines.push([piece]);
    used = line ? used + gap.length + own : own;
  }
  return lines.map((line) => line.join(gap));
}

/** Breaks only between words, so that an id or a path can still be copied. */
export function wrapped(text: string, width: number): string[] {
  return width === Infinity ? [text] : packed(text.split(' '), ' ', width);
}

export function paragraph(screen: Screen, cell: Cell, indent = 0): string[] {
  return wrapped(painted(screen, cell), screen.width - indent).map((line) => ' '.repeat(indent) + line);
}

/** One for each that is there. */
export const paragraphs = (screen: Screen, cells: (Cell | false | undefined)[], indent = 0): string[] =>
  cells.flatMap((cell) => (cell ? paragraph(screen, cell, indent) : []));

export const heading = (screen: Screen, text: string) => paragraph(screen, { text, style: 'bold' });

export const brief = (time: string) => formatInstant(Date.parse(time));

export function lengthOf(from: Instant, to: Instant): string {
  return formatDuration(Math.round(Math.abs(to - from) / SECOND) * SECOND);
}

/** `2031-05-04T10:00:00Z (in 12m)`. */
export function moment({ now }: Screen, time: string): string {
  const at = Date.parse(time);
  return `${brief(time)} (${at > now ? `in ${lengthOf(now, at)}` : `${lengthOf(at, now)} ago`})`;
}

const GAP = '  ';
const NARROWEST_PROSE = 30;
const INDENT = 4;

interface Column {
  title: string;
  index: number;
  width: number;
}

const spanOf = (columns: Column[]) => columns.reduce((sum, { width }) => sum + width + GAP.length, 0);

/**
 * Aligned columns, without those that are empty. The last one is prose: it wraps, and where there is little room it goes
 * under its row. So do the other columns that do not fit, from the right, each with its title. Nothing is ever cut.
 */
export function table(screen: Screen, titles: string[], rows: Cell[][]): string[] {
  const filled = titles.slice(0, -1).flatMap((title, index): Column[] => {
    const width = rows.reduce((widest, row) => Math.max(widest, widthOf(row[index])), 0);
    return width > 0 ? [{ title, index, width: Math.max(width, title.length) }] : [];
  });
  const columns = filled.filter((_, n) => n === 0 || spanOf(filled.slice(0, n + 1)) - GAP.length <= screen.width);
  const spilt = filled.slice(columns.length);
  const room = screen.width - spanOf(columns);

  const header = titles.map((text): Cell => ({ text, style: 'dim' }));
  const proseOf = (row: Cell[]) => row[titles.length - 1] ?? '';
  const aligned = (row: Cell[]) =>
    columns
      .map(({ index, width }) => painted(screen, row[index] ?? '') + ' '.repeat(width - widthOf(row[index])) + GAP)
      .join('');

  if (spilt.length === 0 && (room >= NARROWEST_PROSE || rows.every((row) => widthOf(proseOf(row)) <= room))) {
    return [header, ...rows].flatMap((row) =>
      wrapped(painted(screen, proseOf(row)), room).map((line, n) =>
        ((n === 0 ? aligned(row) : ' '.repeat(spanOf(columns))) + line).trimEnd(),
      ),
    );
  }

  function under(row: Cell[]): string[] {
    const facts = spilt.flatMap(({ title, index }) => {
      const text = painted(screen, row[index] ?? '');
      return text ? [`${title.toLowerCase()}: ${text}`] : [];
    });
    const prose = painted(screen, proseOf(row));
    const width = screen.width - INDENT;
    return [...packed(facts, GAP, width), ...(prose ? wrapped(prose, width) : [])].map(
      (line) => ' '.repeat(INDENT) + line,
    );
  }
  return [aligned(header).trimEnd(), ...rows.flatMap((row) => [aligned(row).trimEnd(), ...under(row)])];
}

function widthOf(cell: Cell = ''): number {
  return stringWidth(textOf(cell));
}
