import { z } from 'zod';
import { printable } from '../../model/text.ts';

const BLOCK = /^@lastcall ([a-z-]+)\n((?:(?!@lastcall |@end )[^\n]*\n)*)@end (\d+)\n/gm;

/** The script's blocks by name. What a login prints around them is passed over, and so is a block of the wrong length. */
export function readBlocks(output: string): Map<string, string> {
  const blocks = new Map<string, string>();
  for (const [, name = '', body = '', length] of output.matchAll(BLOCK)) {
    if (Buffer.byteLength(body) === Number(length) && !blocks.has(name)) blocks.set(name, body);
  }
  return blocks;
}

export const count = z
  .string()
  .regex(/^\d{1,20}(\.\d{1,9})?$/)
  .transform(Number);

export const word = z.string().regex(/^[!-~]{1,128}$/);

/** The kernel reports CPU time and process ages in these, whatever its own timer's rate. */
export const TICKS_PER_SECOND = 100;

type Forms = Record<string, z.ZodType>;

/** For each key, the words of every line that starts with it. */
export type Lines<F extends Forms> = { [Key in keyof F]: z.output<F[Key]>[] };

/**
 * One line that fits no form spoils the whole block. With `odd`, a line whose values make no sense is only left out, and
 * its key is added there.
 */
export function readLines<F extends Forms>(
  body: string | undefined,
  forms: F,
  odd?: Set<string>,
): Lines<F> | undefined {
  if (body === undefined) return undefined;
  const lines: Record<string, unknown[]> = {};
  for (const key in forms) lines[key] = [];
  for (const text of body.split('\n').slice(0, -1)) {
    const [key = '', ...words] = text.split(/ +/);
    if (!Object.hasOwn(forms, key)) return undefined;
    const line = forms[key]?.safeParse(words);
    if (line?.success) lines[key]?.push(line.data);
    else if (odd) odd.add(key);
    else return undefined;
  }
  return lines as Lines<F>;
}

const LONGEST_EXCERPT = 200;

/** The target's own words, fit to stand in a reason. */
export function excerpt(text: string): string {
  return printable(text.trim().slice(0, LONGEST_EXCERPT));
}
