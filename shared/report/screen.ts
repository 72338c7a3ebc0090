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
  'would-have-interrupted': 'red',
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
