import leven from 'leven';
import { parseDuration } from '../model/duration.ts';
import type { TargetSettings } from '../model/target.ts';
import { printable } from '../model/text.ts';
import type { Instant } from '../model/time.ts';
import { complaint, parseBoolean, type Parsed, parsePort, quoted } from '../model/values.ts';
import { parseUser } from './address.ts';
import { parseInstant } from './instant.ts';
import { simplified, suggest } from './suggest.ts';

export const LONGEST_VALUE = 1024;
const MOST_REPORTED = 10;

type Reader = (text: string) => Parsed<TargetSettings>;

function reader<T>(parse: (text: string) => Parsed<T>, toSettings: (value: T) => TargetSettings): Reader {
  return (text) => {
    const parsed = parse(text);
    return 'problem' in parsed ? parsed : { value: toSettings(parsed.value) };
  };
}

const instantOrOff = (text: string): Parsed<Instant | undefined> =>
  /^(off|never)$/i.test(text) ? { value: undefined } : parseInstant(text);

const READERS: Record<string, Reader> = {
  // EC2's console lets a tag be saved with no value.
  protect: reader(
    (text) => parseBoolean(text || 'true'),
    (protect) => ({ protect }),
  ),
  'hold-until': reader(instantOrOff, (holdUntil) => (holdUntil === undefined ? {} : { holdUntil })),
  // `off` leaves the key there, to outweigh a deadline that is set elsewhere.
  deadline: reader(instantOrOff, (deadline) => ({ deadline })),
  'idle-after': reader(
    (text) => parseDuration(text, { off: true }),
    (window) => ({ idleAfter: window === Infinity ? 'off' : window }),
  ),
  'progress-file': (text) =>
    text !== '' && text === printable(text)
      ? { value: { progressFile: text } }
      : { problem: 'is not a path. Write one such as /tmp/progress.' },
  owner: (text) => ({ value: text === '' ? {} : { owner: printable(text) } }),
  'hourly-cost': (text) =>
    /^\$?(\d{1,9}(\.\d*)?|\.\d+)$/.test(text)
      ? { value: { hourlyCost: Number(text.replace('$', '')) } }
      : { problem: 'is not a price. Write US dollars an hour, such as 2.50.' },
  'ssh-user': reader(parseUser, (sshUser) => ({ sshUser })),
  'ssh-port': reader(parsePort, (sshPort) => ({ sshPort })),
};

export const TARGET_SETTING_KEYS = Object.keys(READERS);

/**
 * Reads EC2 tags or Kubernetes annotations. A typo must never cost someone their protection, so whatever looks meant
 * for lastcall and cannot be read goes to `unreadable`, which blocks actions.
 */
export function readTargetSettings(tags: Readonly<Record<string, string | undefined>>, prefix: string): TargetSettings {
  const settings: TargetSettings = {};
  const unreadable: string[] = [];
  const earlier = new Map<string, { key: string; meaning: string }>();

  for (const [key, written = ''] of Object.entries(tags)) {
    const typedName = key.startsWith(prefix)
      ? simplified(key.slice(prefix.length))
      : /^lastcall[:/](.*)$/s.exec(simplified(key))?.[1];
    const [name, read] = Object.entries(READERS).find(([known]) => simplified(known) === typedName) ?? [];
    if (name === undefined || read === undefined) {
      const meant = typedName === undefined ? behindMistypedPrefix(key) : suggest(typedName, TARGET_SETTING_KEYS);
      const fix = meant ? `Did you mean ${prefix}${meant}?` : `Remove it, or use ${TARGET_SETTING_KEYS.join(', ')}.`;
      if (meant || typedName !== undefined) unreadable.push(`${quoted(key)} is not a lastcall setting. ${fix}`);
      continue;
    }
    const parsed =
      written.length > LONGEST_VALUE
        ? { problem: `is over ${LONGEST_VALUE} characters long. Shorten it.` }
        : read(written.trim());
    if ('problem' in parsed) {
      unreadable.push(complaint(prefix + name, written, parsed.problem));
      continue;
    }
    const meaning = JSON.stringify(parsed.value);
    const twin = earlier.get(name);
    if (twin && twin.meaning !== meaning) {
      unreadable.push(`${quoted(twin.key)} and ${quoted(key)} disagree. Remove one of them.`);
      continue;
    }
    earlier.set(name, { key, meaning });
    Object.assign(settings, parsed.value);
  }
  return unreadable.length > 0 ? { ...settings, unreadable: unreadable.slice(0, MOST_REPORTED) } : settings;
}

/** The value of the scope's `teamBy` tag. An empty one names no team. */
export function teamIn(tags: Readonly<Record<string, string | undefined>>, teamBy: string | undefined) {
  const written = teamBy !== undefined && Object.hasOwn(tags, teamBy) ? tags[teamBy] : undefined;
  return (
    printable(written ?? '')
      .trim()
      .slice(0, LONGEST_VALUE) || undefined
  );
}

/** The setting meant by `lastcal:protect`, `lastcall-protect` or `lastcall.io/protect`. */
function behindMistypedPrefix(key: string): string | undefined {
  const [, namespace, name] = /^([^:/]*)[:/](.*)$/.exec(key) ?? /^(lastcall)[^a-z]?(.*)$/.exec(simplified(key)) ?? [];
  if (namespace === undefined || name === undefined) return undefined;
  const [firstLabel = ''] = simplified(namespace).split('.');
  // Held to less than `suggest` allows, which would take in other tools' tags, such as `install:owner`.
  return leven(firstLabel, 'lastcall') <= 2 ? suggest(name, TARGET_SETTING_KEYS) : undefined;
}
