import { z } from 'zod';

/** Bad usage or config: exit status 2, and nothing was touched. The message names the place, the cause and the fix. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** Works across realms and on thrown values that are not errors. */
export function messageOf(error: unknown): string {
  return typeof error === 'object' && error !== null && 'message' in error ? String(error.message) : String(error);
}

const coded = z.object({ code: z.string() });
const networkError = z.union([coded, z.object({ cause: coded }).transform(({ cause }) => cause)]);

/** Only the code, since the message can quote a URL or a header. */
export const networkCode = (error: unknown): string => networkError.safeParse(error).data?.code ?? 'network error';
