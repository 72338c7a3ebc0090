import { z } from 'zod';
import { parseSecret } from '../model/secrets.ts';
import { parsedText } from '../model/values.ts';

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** What may be written at one place: the alternatives of its JSON Schema, with no union left among them. */
export type Shape = JsonSchema[];

/** The `meta` of a key whose value no message may quote. */
export const SECRET = { writeOnly: true };

/** Any text, or `ssm:/name`. */
export const secret = parsedText((written) => parseSecret(written, (value) => ({ value }))).meta(SECRET);

/** What a user writes, before defaults and transforms. */
export function inputJsonSchema(schema: z.ZodType): JsonSchema {
  return z.toJSONSchema(schema, {
    io: 'input',
    target: 'draft-7',
    unrepresentable: 'any',
    // zod drops the default of a schema that transforms, but ours are given as a user would write them.
    override({ zodSchema, jsonSchema }) {
      const shown = z.globalRegistry.get(zodSchema)?.['default'];
      if (shown !== undefined) jsonSchema.default = shown;
    },
  });
}

export function shapeOf(schema: JsonSchema | boolean | undefined): Shape {
  if (typeof schema !== 'object') return [];
  const alternatives = schema.anyOf ?? schema.oneOf ?? schema.allOf;
  if (alternatives) return alternatives.flatMap(shapeOf);
  return Array.isArray(schema.type) ? schema.type.map((type) => ({ ...schema, type })) : [schema];
}

export function shapeBelow(shape: Shape, step: PropertyKey): Shape {
  return shape.flatMap(({ items, properties = {}, additionalProperties }) => {
    if (typeof step === 'number') return [items].flat().flatMap(shapeOf);
    return shapeOf(Object.hasOwn(properties, step) ? properties[String(step)] : additionalProperties);
  });
}

export const keysOf = (shape: Shape) => [...new Set(shape.flatMap(({ properties = {} }) => Object.keys(properties)))];

export const choicesOf = (shape: Shape) =>
  shape.flatMap((form) => form.enum ?? (form.const === undefined ? [] : [form.const]));

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'number',
  integer: 'whole number',
  boolean: 'true or false',
  object: 'mapping',
};

/** For people: `duration`, `alert, stop or terminate`, `text or list`. */
export function describeShape(shape: Shape): string {
  const names = shape.flatMap((form) => {
    const choices = choicesOf([form]).map(String);
    if (choices.length > 0) return choices;
    return form.title ?? (form.type === 'array' ? 'list' : (TYPE_NAMES[String(form.type)] ?? []));
  });
  return new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(new Set(names));
}
