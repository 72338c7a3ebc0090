/** Bad usage or config: exit status 2, and nothing was touched. The message names the place, the cause and the fix. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** Works across realms and on thrown values that are not errors. */
export function messageOf(error: unknown): string {
  return typeof error === 'object' && error !== null && 'message' in error ? String(error.message) : String(error);
}
