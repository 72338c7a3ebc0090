import type { Detail } from './detail.ts';
import { tagValue } from './instance.ts';
import { SKYPILOT_CONTROLLERS } from './orchestrators.ts';
import { type Ec2Config, roleAccountOf } from './schema.ts';
import { fitsPattern, literalStart } from './wildcards.ts';

const NAMING_TAGS = ['Name', 'skypilot-cluster-name', 'ray-cluster-name', 'dstack_name'];

const fitsAny = (patterns: string[], value: string | undefined) =>
  value !== undefined && patterns.some((pattern) => fitsPattern(pattern, value));

export function fitsFilters(config: Ec2Config, { type, tags }: Pick<Detail, 'type' | 'tags'>): boolean {
  return (
    fitsAny(config.instanceTypes ?? ['*'], type) &&
    Object.entries(config.tags).every(([key, patterns]) => fitsAny(patterns, tagValue(tags, key)))
  );
}

/** A filter names an instance by spelling out its whole name, or the whole prefix of SkyPilot's controllers. */
function names(config: Ec2Config, { tags }: Detail): boolean {
  return NAMING_TAGS.some((key) =>
    config.tags[key]?.some((pattern) => {
      const spelt = literalStart(pattern);
      const ofControllers = SKYPILOT_CONTROLLERS.some((prefix) => spelt.startsWith(prefix));
      return (spelt === tags[key] || ofControllers) && fitsAny([pattern], tags[key]);
    }),
  );
}

export const isLeftOut = (config: Ec2Config, detail: Detail): boolean =>
  detail.idleByDesign !== undefined && !names(config, detail);

/** Whether the instance is in the scope's account and regions. */
export function looksAt(config: Ec2Config, { home, account, region }: Detail): boolean {
  const assumed = roleAccountOf(config);
  return (assumed === undefined ? home : assumed === account) && config.regions.includes(region);
}

export const selects = (config: Ec2Config, detail: Detail): boolean =>
  looksAt(config, detail) && fitsFilters(config, detail) && !isLeftOut(config, detail);
