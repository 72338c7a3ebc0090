import { z } from 'zod';
import type { Json } from '../../model/target.ts';

/** A type with its optional fields spelt out, since assignability overlooks one that only one side has. */
type Spelt<T> = Json extends T
  ? 'any JSON'
  : T extends object
    ? { -readonly [K in keyof T]-?: [Spelt<T[K]>] }
    : T extends undefined
      ? 'absent'
      : T;

type Same<A, B> = [Spelt<A>, Spelt<B>] extends [Spelt<B>, Spelt<A>] ? true : false;

/**
 * Does not compile unless the schema describes exactly this type of the model: every field, optional or not, and every
 * member of a union. Stored values are only checked against a schema and never rebuilt by it, so no field is stripped.
 *
 * @example const price = exactly<Price>()(z.object({ hourly: z.number(), source: z.string() }));
 */
export function exactly<Model>() {
  return <Schema extends z.ZodType>(
    schema: Schema & (Same<z.output<Schema>, Model> extends true ? unknown : { differsFromTheModel: Model }),
  ) => schema as z.ZodType as z.ZodType<Model>;
}

export const text = z.string();
/** Finite, since JSON would turn Infinity into null. */
export const number = z.number();
export const flag = z.boolean();
/**
 * A word that only describes, so that one from a later release can be shown and written back as it is. A word that
 * decides what is done is a `z.enum`, and an unknown one has its row left alone.
 */
export const word = <Known extends string>() => text as z.ZodType as z.ZodType<Known>;
/** A provider's own. */
export const json = z.custom<Json>();
