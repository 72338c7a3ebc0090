import type { AssessContext, Reading, Sample } from '../model/observation.ts';
import type { Policy } from '../model/policy.ts';
import { counted } from '../model/text.ts';
import { formatDuration, SECOND } from '../model/time.ts';
import { TERMINAL_CLOCK_STEP_SECONDS } from './observation.ts';

/** What one signal says by itself. `alive`: nothing is happening, yet something would be interrupted. */
export type Signal = { text: string; reading?: Reading } & (
  { state: 'busy' | 'typing' | 'alive' | 'low' | 'stale' } | { state: 'unread'; cause: string; wantsPair?: boolean }
);

/** The numbers that one look leaves for the next to compare with. */
export type Marks = Record<string, number>;

export const unread = (cause: string, text: string): Signal => ({ state: 'unread', cause, text });

export const amount = (value: number) => Number(value.toFixed(value < 10 ? 2 : 0));

export const above = (value: number, threshold: number, unit: string) =>
  `at ${amount(value)}${unit} (busy above ${threshold}${unit})`;

/** The first three that differ. */
export const listed = (names: string[]) => [...new Set(names)].slice(0, 3).join(', ');

const ago = (seconds: number) => formatDuration(Math.max(0, Math.round(seconds)) * SECOND);

export function sessionSignal(sample: Sample, unseenSeconds: number, { sessionGrace }: Policy): Signal {
  const { sessionIdleSeconds, inputAgeSeconds } = sample;
  if (!sessionIdleSeconds) return unread('sessions unread', 'its sessions could not be read');
  if (inputAgeSeconds !== undefined && inputAgeSeconds <= unseenSeconds + TERMINAL_CLOCK_STEP_SECONDS) {
    return { state: 'typing', text: `terminal input ${ago(inputAgeSeconds)} ago` };
  }
  if (sessionIdleSeconds.length === 0) return { state: 'low', text: 'no session' };

  const latest = Math.min(...sessionIdleSeconds);
  const text = `${counted(sessionIdleSeconds.length, 'session')} with no input for ${ago(latest)}`;
  return latest * SECOND < sessionGrace
    ? { state: 'busy', text: `${text}, within sessionGrace (${formatDuration(sessionGrace)})` }
    : { state: 'low', text: `${text}, past sessionGrace (${formatDuration(sessionGrace)})` };
}

/** A file server's clock may run a little ahead of its client's. */
const CLOCK_SKEW_SECONDS = 300;

export function progressSignals({ progressFile }: Sample, unseenSeconds: number, context: AssessContext): Signal[] {
  if (!progressFile) return [];
  const name = `the progress file ${context.target.settings.progressFile ?? ''}`.trim();
  const cause = 'progress file unread';
  if ('unread' in progressFile) {
    return [unread(cause, `${name} could not be read: ${progressFile.unread}`)];
  }
  const { ageSeconds } = progressFile;
  if (ageSeconds < -CLOCK_SKEW_SECONDS) {
    return [unread(cause, `${name} is dated ${ago(-ageSeconds)} in the future`)];
  }
  const { hungAfter } = context.policy;
  const text = `${name} was touched ${ago(ageSeconds)} ago`;
  // With hungAfter off nothing goes stale, and the file is a signal like any other.
  if (hungAfter === Infinity) return [{ state: ageSeconds <= unseenSeconds + 1 ? 'busy' : 'low', text }];
  if (ageSeconds * SECOND <= hungAfter) return [{ state: 'busy', text }];
  return [{ state: 'stale', text: `${text}, longer than hungAfter (${formatDuration(hungAfter)})` }];
}
