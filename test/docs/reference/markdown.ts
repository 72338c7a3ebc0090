import { describeShape, keysOf, shapeBelow, shapeOf } from '../../../shared/config/shape.ts';

export const code = (text) => `\`${text}\``;
export const codes = (texts) => texts.map(code).join(', ');
export const paragraphs = (...parts) => parts.flat(Infinity).filter(Boolean).join('\n\n');

export function table(headings, rows) {
  const line = (cells) => `| ${cells.map((cell = '') => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [headings, headings.map(() => '---'), ...rows].map(line).join('\n');
}

/** One key of a JSON Schema's object. */
export function fieldOf(parent, key, prefix = '') {
  const owner = parent.find(({ properties = {} }) => key in properties);
  const schema = owner.properties[key];
  return {
    path: prefix + key,
    value: schema.format === 'date-time' ? 'time' : describeShape(shapeOf(schema)),
    required: owner.required?.includes(key) ?? false,
    fallback: schema.default,
    meaning: schema.description,
  };
}

/** Its keys at every depth, each before those below it. `inList` marks a step into a list. */
export function fieldsOf(shape, inList = '', prefix = '') {
  return keysOf(shape).flatMap((key) => {
    const value = shapeBelow(shape, key);
    const items = shapeBelow(value, 0);
    const anyName = value.flatMap(({ additionalProperties }) => shapeOf(additionalProperties));
    return [
      fieldOf(shape, key, prefix),
      ...fieldsOf([...value, ...items], inList, `${prefix}${key}${items.length > 0 ? inList : ''}.`),
      ...fieldsOf(anyName, inList, `${prefix}${key}.NAME.`),
    ];
  });
}
