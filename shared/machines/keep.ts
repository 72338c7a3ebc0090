// What the files /tmp/lastcall-keep* ask for.
import { parseDuration } from '../model/duration.ts';
import type { AssessContext, Assessment, Keep } from '../model/observation.ts';
import type { Policy } from '../model/policy.ts';
import { digest } from '../model/text.ts';
import { type Duration, formatDuration, SECOND } from '../model/time.ts';
import type { KeepFile, MachineObservation } from './observation.ts';
import { type Signal, unread } from './signals.ts';

/** The longest run of first words that is a duration, so that a reason may follow it. */
function lengthIn(text: string): Duration | undefined {
  const words = text
    .replace(/["']|[,;:.!]+(?= |$)/g, ' ')
    .replace(/^ *(keep\b[ =]*)?(for\b *)?\+?/i, '')
    .replace(/^for ?ever\b/i, 'never')
    .trim()
    .split(/ +/);
  return words
    .map((_, index) => parseDuration(words.slice(0, index + 1).join(' '), { off: true, zero: true }))
    .findLast((parsed) => 'value' in parsed)?.value;
}

/** Whoever made the file wants the machine, so one that cannot be understood counts as touched. */
function askedBy({ text }: KeepFile, { keepFor, maxKeep }: Policy): { length: Duration; note?: string } {
  const length = text === '' ? keepFor : lengthIn(text ?? '');
  if (length === undefined) {
    const note = text === undefined ? 'lastcall cannot read the file' : 'the file holds no duration such as 3d';
    return { length: Math.min(keepFor, maxKeep), note };
  }
  return length > maxKeep ? { length: maxKeep, note: `maxKeep is ${formatDuration(maxKeep)}` } : { length };
}

export function keepOf({ keepFiles }: MachineObservation, { policy, now }: AssessContext): Assessment['keep'] {
  if (policy.keepFor === 0) return null;
  if (!Array.isArray(keepFiles)) return undefined;
  return longestKeep(
    keepFiles.map((file) => {
      const { length, note } = askedBy(file, policy);
      const until = now - Math.max(0, file.ageSeconds) * SECOND + length;
      return { keep: { by: file.user, until, note, stamp: digest(file.user, file.touched, length) } };
    }),
  );
}

/** Over files, or over containers that each have a /tmp. None is `null` only if all of them were read. */
export function longestKeep(all: Pick<Assessment, 'keep'>[]): Assessment['keep'] {
  const [longest] = all.flatMap(({ keep }): Keep | [] => keep ?? []).sort((one, other) => other.until - one.until);
  return longest ?? (all.every(({ keep }) => keep === null) ? null : undefined);
}

export function keepSignals({ keepFiles }: MachineObservation, { keepFor }: Policy): Signal[] {
  const text = 'the files /tmp/lastcall-keep* could not be read in time; remove those that are not needed';
  return keepFiles === 'unread' && keepFor > 0 ? [unread('keep files unread', text)] : [];
}
