import type { z } from 'zod';
import { UsageError } from '../model/errors.ts';
import { counted } from '../model/text.ts';
import { parseBoolean, quoted } from '../model/values.ts';
import {
  choicesOf,
  describeShape,
  inputJsonSchema,
  isMapping,
  keysOf,
  type Shape,
  shapeBelow,
  shapeOf,
} from './shape.ts';
import { didYouMean } from './suggest.ts';
import type { YamlFile, YamlPath } from './yaml.ts';

const MOST_LISTED = 5;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** Gives the schema's output, or throws one `UsageError` with the file, line, key, value, cause and fix. */
export function validateYaml<T>(yaml: YamlFile, schema: z.ZodType<T>): T {
  const shape = shapeOf(inputJsonSchema(schema));
  const result = schema.safeParse(typed(yaml.value, shape), { error: () => NO_OWN_MESSAGE });
  if (result.success) return result.data;

  const issues = result.error.issues.flatMap(innermost);
  // A mistyped key also shows as a missing one, so it is reported alone.
  const unknownKeys = issues.filter(({ code }) => code === 'unrecognized_keys');
  const relevant = unknownKeys.length > 0 ? unknownKeys : issues;
  const lines = relevant
    .slice(0, MOST_LISTED)
    .map((issue) => explainIssue(issue, yaml.value, issue.path.reduce(shapeBelow, shape)))
    .sort((a, b) => yaml.lineOf(a.path) - yaml.lineOf(b.path))
    .map(({ path, message }) => located(yaml, path, message));
  if (relevant.length > lines.length) lines.push(`… and ${counted(relevant.length - lines.length, 'more problem')}.`);
  throw new UsageError(lines.join('\n'));
}

export function located(yaml: YamlFile, path: YamlPath, message: string): string {
  return `${yaml.file}:${yaml.lineOf(path)}: ${message}`;
}

const allows = (shape: Shape, ...types: unknown[]) => shape.some(({ type }) => types.includes(type));

/** YAML's scalars arrive as text. The schema, not their look, decides which of them are numbers, booleans or choices. */
function typed(value: unknown, shape: Shape): unknown {
  if (Array.isArray(value)) {
    const itemShape = shapeBelow(shape, 0);
    return value.map((item) => typed(item, itemShape));
  }
  if (isMapping(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, typed(item, shapeBelow(shape, key))]));
  }
  if (value === null && shape.every(({ type }) => type === 'object')) return {};
  if (typeof value !== 'string') return value;

  const text = value.trim();
  const choice = choicesOf(shape).find((one) => String(one).toLowerCase() === text.toLowerCase());
  if (choice !== undefined) return choice;
  if (shape.some((form) => form.type === 'string' && choicesOf([form]).length === 0)) return value;
  if (allows(shape, 'number', 'integer') && NUMBER.test(text)) return Number(text);
  const flag = parseBoolean(text);
  return allows(shape, 'boolean') && 'value' in flag ? flag.value : value;
}

type Issue = z.core.$ZodIssue;

/** Stands in for zod's stock wording, so that a schema's own message can be told from it. */
const NO_OWN_MESSAGE = 'is not valid';

/** Besides those whose schema is `SECRET`. */
const SECRET_KEY = /^(webhook|deadManUrl|passphrase|password|secret)$/i;

function explainIssue(issue: Issue, root: unknown, shape: Shape): { path: YamlPath; message: string } {
  const { path } = issue;
  if (issue.code !== 'unrecognized_keys')
    return { path, message: explain(issue, path.reduce(valueBelow, root), shape) };
  const [key = ''] = issue.keys;
  return { path: [...path, key], message: explainUnknownKey(key, path, shape) };
}

export function formatPath(path: YamlPath): string {
  const steps = path.map((step) => {
    if (typeof step === 'number') return `[${step}]`;
    return /^[\w-]{1,80}$/.test(String(step)) ? `.${String(step)}` : `[${quoted(String(step))}]`;
  });
  return steps.join('').replace(/^\./, '') || 'the file';
}

/** Of a union's alternatives, the one whose type fits has the issue worth telling. */
function innermost(issue: Issue): Issue[] {
  if (issue.code !== 'invalid_union' || issue.message !== NO_OWN_MESSAGE) return [issue];
  const isWrongType = ({ code, path }: Issue) => path.length === 0 && /^invalid_(type|value|union)$/.test(code);
  const fitting = issue.errors.map((branch) => branch.flatMap(innermost)).find((branch) => !branch.some(isWrongType));
  return fitting?.map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue];
}

function valueBelow(value: unknown, step: PropertyKey): unknown {
  if (Array.isArray(value)) return value[Number(step)];
  return isMapping(value) ? value[String(step)] : undefined;
}

function explainUnknownKey(key: string, parent: YamlPath, shape: Shape): string {
  const keys = keysOf(shape);
  const homes = keys.filter((other) => keysOf(shapeBelow(shape, other)).includes(key));
  const fix =
    homes.length > 0
      ? ` Indent it under ${homes.join(' or ')}.`
      : didYouMean(key, keys) || ` The keys here are ${keys.join(', ')}.`;
  const shown = parent.some((step) => SECRET_KEY.test(String(step))) ? '' : ` ${quoted(key)}`;
  return `${formatPath(parent)} has the unknown key${shown}.${fix}`;
}

function explain(issue: Issue, value: unknown, shape: Shape): string {
  const place = formatPath(issue.path);
  const isSecret = shape.some(({ writeOnly }) => writeOnly) || issue.path.some((step) => SECRET_KEY.test(String(step)));
  // Text in place of a mapping is usually a whole line that lacks its colon, and that line may hold a secret.
  const isShown = typeof value === 'string' && !isSecret && shape.some(({ type }) => type !== 'object');
  const subject = isShown ? `${place} is ${quoted(value)}` : place;
  const which = (problem: string) => `${subject}${isShown ? ', which' : ''} ${problem}`;

  // A schema's own message is a `problem`, or a sentence of its own if it starts with a capital.
  if (/^[A-Z]/.test(issue.message)) return `${subject}: ${issue.message}`;
  if (issue.message !== NO_OWN_MESSAGE) return which(issue.message);
  const expected = `Expected: ${describeShape(shape)}.`;
  if (value === undefined) return `${place} is missing. Add it. ${expected}`;
  if (value === null || (typeof value === 'string' && value.trim() === '')) {
    return `${place} is empty. Give it a value, or remove it. ${expected}`;
  }
  return which(problemOf(issue, value, shape, expected));
}

function problemOf(issue: Issue, value: unknown, shape: Shape, expected: string): string {
  switch (issue.code) {
    case 'too_small':
      return Array.isArray(value)
        ? `has too few entries. List at least ${counted(Number(issue.minimum), 'item')}.`
        : `is too small. It must be ${issue.inclusive ? 'at least' : 'over'} ${String(issue.minimum)}.`;
    case 'too_big':
      return `is too ${issue.origin === 'string' || Array.isArray(value) ? 'long' : 'large'}. The limit is ${String(issue.maximum)}.`;
    case 'invalid_format':
      return `is not of the right form. It must match ${issue.pattern ?? issue.format}.`;
    case 'invalid_key':
      return 'is not a valid key here. Rename it.';
    default:
      return wrongType(value, shape, expected);
  }
}

function wrongType(value: unknown, shape: Shape, expected: string): string {
  if (typeof value !== 'string') {
    const dash = allows(shape, 'array') ? ' Start each entry with a dash.' : '';
    const quotes = allows(shape, 'string') ? ' If it is text that starts with [ or {, put it in quotes.' : '';
    return `is a ${Array.isArray(value) ? 'list' : 'mapping'}. ${expected}${dash || quotes}`;
  }
  const choices = choicesOf(shape).map(String);
  if (choices.length > 0) return `is not one of the choices. ${expected}${didYouMean(value, choices)}`;
  if (allows(shape, 'number', 'integer')) {
    return `is not a ${describeShape(shape)}. Write digits with no unit or comma, such as ${allows(shape, 'number') ? '2.5' : '20'}.`;
  }
  if (allows(shape, 'array')) return 'is not a list. Put it in brackets, as in [a, b].';
  if (allows(shape, 'boolean')) return `is neither true nor false. ${expected}`;
  return 'is not a mapping. Write "key: value" lines under it, with a space after each colon.';
}
