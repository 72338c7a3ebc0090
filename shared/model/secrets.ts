import { z } from 'zod';
import type { Deadline } from './deadline.ts';
import type { Parsed } from './values.ts';

export const SSM_PREFIX = 'ssm:';

export interface Secrets {
  /** The parameter's value for `ssm:/name`; any other text is its own value. An error names the parameter, never a value. */
  reveal(reference: string, deadline: Deadline): Promise<string>;
}

const PARAMETER = /^([\w./{}-]+|\S*\{[^{}]+\}\S*|arn:[\w-]+:ssm:[\w-]+:\d{12}:parameter\/[\w./-]+)$/;

/** Reads `ssm:/name` in any case, and leaves other text to `otherwise`. */
export function parseSecret(text: string, otherwise: (text: string) => Parsed<string>): Parsed<string> {
  const name = /^\s*ssm:(.*)$/is.exec(text)?.[1]?.trim();
  if (name === undefined) return otherwise(text);
  const lacksLeadingSlash = /^(?!arn:)[^/]+\//.test(name);
  return name.length <= 2048 && PARAMETER.test(name) && !name.includes('//') && !lacksLeadingSlash
    ? { value: SSM_PREFIX + name }
    : { problem: 'does not name an SSM parameter. Write it as ssm:/lastcall/name.' };
}

const coded = z.object({ code: z.string() });
const networkError = z.union([coded, z.object({ cause: coded }).transform(({ cause }) => cause)]);

/** Only the code, since the message can quote a URL or a header. */
export const networkCode = (error: unknown): string => networkError.safeParse(error).data?.code ?? 'network error';
