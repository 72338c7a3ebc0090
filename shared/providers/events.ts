import { z } from 'zod';
import { uniqueBy } from '../model/collections.ts';
import type { Hint } from '../model/provider.ts';
import { printable } from '../model/text.ts';
import { providerDefinitions } from './registry.ts';

export const MOST_HINTS = 100;
/** As JSON. No larger one comes from EventBridge, but a manual invoke may bring one. */
export const LARGEST_EVENT = 1024 * 1024;

const NAMES_NOTHING = 'names no pod or instance';

const envelope = z.object({ source: z.string().optional(), detail: z.object({}) });

function firstIssue({ issues: [issue] }: z.ZodError): string {
  return `${issue?.path.join('.') || 'the event'}: ${issue?.message ?? 'invalid'}`;
}

function read(event: unknown): Hint[] | string {
  const size = Buffer.byteLength(JSON.stringify(event ?? null));
  if (size > LARGEST_EVENT) return `it is over the limit of ${LARGEST_EVENT / 2 ** 20} MiB. Send fewer fields`;
  const outer = envelope.safeParse(event);
  if (!outer.success) return `it is not an EventBridge event (${firstIssue(outer.error)})`;
  const { source = 'no source' } = outer.data;
  const from = `the event from ${printable(source).slice(0, 100)}`;
  const kinds = providerDefinitions.flatMap(({ events = [] }) => events);
  const kind =
    kinds.find(({ pattern }) => pattern.source?.includes(source)) ?? kinds.find(({ pattern }) => !pattern.source);
  const parsed = kind?.hints.safeParse(event);
  if (parsed?.error) {
    const usual = `${NAMES_NOTHING} (${firstIssue(parsed.error)})`;
    return `${from} ${kind?.explain?.(event, usual) ?? usual}`;
  }
  const hints = uniqueBy(parsed?.data ?? [], (hint) => JSON.stringify(hint));
  if (hints.length > MOST_HINTS) return `${from} names ${hints.length} targets, and the limit is ${MOST_HINTS}`;
  return hints.length > 0 ? hints : `${from} ${NAMES_NOTHING}`;
}

/** Never throws: delivering a bad event again would not mend it, and the next sweep covers what it was about. */
export function hintsOf(event: unknown, onIgnored?: (reason: string) => void): Hint[] {
  const hints = read(event);
  if (typeof hints !== 'string') return hints;
  onIgnored?.(hints);
  return [];
}
