import type { Parsed } from '../../model/values.ts';

export const LONGEST_SELECTOR = 4096;

export type Labels = Record<string, string>;

/** Without `values`, it asks only whether the label is there. */
interface Requirement {
  key: string;
  values?: string[];
  negated: boolean;
}

export type Selector = Requirement[];

const NAME = '[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?';
const KEY = `(?:[a-z0-9][a-z0-9.-]{0,252}/)?${NAME}`;
const PRESENCE = new RegExp(`^(!?)\\s*(${KEY})$`);
const EQUALITY = new RegExp(`^(${KEY})\\s*(==?|!=)\\s*(${NAME}|)$`);
const MEMBERSHIP = new RegExp(`^(${KEY})\\s+(in|notin)\\s*\\(([^()]*)\\)$`);
const VALUE = new RegExp(`^${NAME}$`);
const COMMA_OUTSIDE_PARENTHESES = /,(?![^(]*\))/;

function parseRequirement(text: string): Requirement | undefined {
  const [, not, present] = PRESENCE.exec(text) ?? [];
  if (present) return { key: present, negated: not === '!' };
  const [, compared, operator, value = ''] = EQUALITY.exec(text) ?? [];
  if (compared) return { key: compared, values: [value], negated: operator === '!=' };
  const [, key, word, list = ''] = MEMBERSHIP.exec(text) ?? [];
  const values = list.split(',').map((each) => each.trim());
  return key && values.every((each) => VALUE.test(each)) ? { key, values, negated: word === 'notin' } : undefined;
}

/** The syntax of `kubectl -l`. It is matched here, not by the API server, since a scope must match without a call. */
export function parseSelector(text: string): Parsed<Selector> {
  if (text.length > LONGEST_SELECTOR) return { problem: `is over ${LONGEST_SELECTOR} characters long. Shorten it.` };
  const value = text.split(COMMA_OUTSIDE_PARENTHESES).map((part) => parseRequirement(part.trim()));
  if (value.every((requirement) => requirement !== undefined)) return { value };
  return { problem: 'is not a label selector. Write one as for kubectl -l, such as team=ml,tier in (dev,test).' };
}

export const labelOf = (labels: Labels, key: string): string | undefined =>
  Object.hasOwn(labels, key) ? labels[key] : undefined;

export function selects(selector: Selector, labels: Labels): boolean {
  return selector.every(({ key, values, negated }) => {
    const value = labelOf(labels, key);
    return (value !== undefined && (values?.includes(value) ?? true)) !== negated;
  });
}

/** A Service's selector. An empty one selects nothing. */
export function carriesAll(labels: Labels, wanted: Labels): boolean {
  const pairs = Object.entries(wanted);
  return pairs.length > 0 && pairs.every(([key, value]) => labelOf(labels, key) === value);
}
