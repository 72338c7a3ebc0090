import { z } from 'zod';
import { UsageError } from './errors.ts';
import { printable } from './text.ts';

/** A `problem` gives the cause and the fix, and completes the sentence `PLACE is VALUE, which …`. */
export type Parsed<T> = { value: T } | { problem: string };

const LONGEST_QUOTE = 80;
const AFTER_SECRET_MARK = /(?<=https?:\/*\b|(webhook|passphrase|password|private key)[\s:=-]).+/i;
const PASSWORD = /(?<=:)[^\s:@/[\]]+(?=@)/;

/** Users' text for a message: one short line, without any part that may be a secret. */
export function quoted(text: string): string {
  const shown = printable(text.slice(0, 10 * LONGEST_QUOTE))
    .replace(AFTER_SECRET_MARK, '…')
    .replace(PASSWORD, '…');
  return `"${shown.length > LONGEST_QUOTE ? `${shown.slice(0, LONGEST_QUOTE)}…` : shown}"`;
}

export function complaint(place: string, text: string, problem: string): string {
  return `${place} is ${quoted(text)}, which ${problem}`;
}

/** @example const duration = parseOrRefuse('--for', text, parseDuration); */
export function parseOrRefuse<T>(place: string, text: string, parse: (text: string) => Parsed<T>): T {
  const parsed = parse(text);
  if ('problem' in parsed) throw new UsageError(complaint(place, text, parsed.problem));
  return parsed.value;
}

const HIGHEST_PORT = 65_535;

export function parsePort(text: string): Parsed<number> {
  const value = /^\d{1,5}$/.test(text.trim()) ? Number(text) : 0;
  return value >= 1 && value <= HIGHEST_PORT
    ? { value }
    : { problem: `is not a port. Write a whole number from 1 to ${HIGHEST_PORT}.` };
}

export function parseBoolean(text: string): Parsed<boolean> {
  if (/^(true|yes|y|on|1)$/i.test(text.trim())) return { value: true };
  if (/^(false|no|n|off|0)$/i.test(text.trim())) return { value: false };
  return { problem: 'is neither true nor false. Write one of the two.' };
}

/** Text that a parser turns into a value. */
export function parsedText<T>(parse: (text: string) => Parsed<T>) {
  return z.string().transform((text, context) => {
    const parsed = parse(text);
    if ('value' in parsed) return parsed.value;
    context.addIssue({ code: 'custom', message: parsed.problem });
    return z.NEVER;
  });
}

/** Text of a given form. The problem says what that form is. */
export function textLike(form: RegExp, problem: string) {
  return parsedText<string>((text) => (form.test(text.trim()) ? { value: text.trim() } : { problem }));
}

export const port = z.int().min(1).max(HIGHEST_PORT);
export const text = z.string().trim().min(1);

/** One value or a list of them; always a list once parsed. */
export function oneOrMany<Item extends z.ZodType>(item: Item) {
  return z.union([z.array(item).min(1), item.transform((one) => [one])]);
}
