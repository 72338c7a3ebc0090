import { configJsonSchema } from '../../../shared/config/schema.ts';
import { keysOf, shapeBelow, shapeOf } from '../../../shared/config/shape.ts';
import { TARGET_SETTING_KEYS } from '../../../shared/config/target-settings.ts';
import { code, fieldOf, fieldsOf, paragraphs, table } from './markdown.ts';

const TARGET_SETTINGS = {
  protect: ['true or false', 'Never act on it. A tag with no value is true.'],
  'hold-until': ['time or off', 'No action before this time.'],
  deadline: ['time or off', '`onExpired` applies at this time, whatever the verdict.'],
  'idle-after': ['duration or off', 'Replaces `idleAfter`, and `quietAfter` if it is longer than that.'],
  'progress-file': [
    'path',
    "`busy` while this file is fresh, else `hung`. A relative path starts at the login's home. A file that is missing, unreadable or over five minutes ahead is an unread signal. With `hungAfter: off` it never goes stale.",
  ],
  'hourly-cost': ['number', 'Its price in US dollars an hour, in place of any other.'],
  owner: ['text', 'Named in alerts, which can be routed by it.'],
  'ssh-user': ['text', 'Replaces `ssh.user`.'],
  'ssh-port': ['port', 'Replaces `ssh.port`.'],
};

export function configPage(providers) {
  const root = shapeOf(configJsonSchema(providers));
  const scope = shapeBelow(shapeBelow(root, 'scopes'), 0);
  const providerKeys = providers.map(({ key }) => key);
  const blocks = keysOf(root).filter((key) => keysOf(shapeBelow(root, key)).length > 0);
  const scopeBlocks = keysOf(scope).filter((key) => !blocks.includes(key) && keysOf(shapeBelow(scope, key)).length > 0);
  const ownFields = (shape) => keysOf(shape).flatMap((key) => (providerKeys.includes(key) ? [] : fieldOf(shape, key)));
  return paragraphs(
    '# Config',
    'In a path, `~` is the home folder. An empty block is the same as `{}`.',
    section('Top level', ownFields(root)),
    section('A scope', ownFields(scope)),
    blocks.map((key) => section(code(key), fieldsOf(shapeBelow(root, key)))),
    scopeBlocks.map((key) => section(`${code(key)}, in a scope`, fieldsOf(shapeBelow(scope, key)))),
    '## Settings on one target',
    'Each is the tag `lastcall:KEY`, the Compute Engine label `lastcall-KEY`, or the Kubernetes annotation or label `lastcall/KEY`.',
    table(
      ['key', 'value', 'meaning'],
      TARGET_SETTING_KEYS.map((key) => [
        code(key),
        ...(TARGET_SETTINGS[key] ?? lacking(`${key} needs a meaning here`)),
      ]),
    ),
    '[Write the config](../how-to/write-the-config.md) has the forms of durations and times.',
  );
}

function section(title, fields) {
  const rows = fields.map(({ path, value, required, fallback, meaning }) => [
    code(path),
    value,
    required ? 'required' : shown(fallback),
    meaning ?? lacking(`${path} needs a .describe()`),
  ]);
  return [`## ${title}`, table(['key', 'value', 'default', 'meaning'], rows)];
}

function shown(value) {
  const text = typeof value === 'string' ? value : JSON.stringify(value ?? {});
  return ['{}', '[]'].includes(text) ? '' : code(text);
}

function lacking(message) {
  throw new Error(message);
}
