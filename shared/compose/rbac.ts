import type { Config } from '../config/load.ts';
import { didYouMean } from '../config/suggest.ts';
import { UsageError } from '../model/errors.ts';
import { quoted } from '../model/values.ts';
import { definitionOf } from '../providers/registry.ts';
import { ACCOUNT, rolesFor } from '../transport/kubernetes/roles.ts';
import { createSecrets } from '../transport/secrets.ts';

/** The objects that give the config's scopes, or the one that is named, their rights in one cluster. Makes no call. */
export async function rbacFor(config: Config, only?: string): Promise<object[]> {
  const found = await Promise.all(
    config.scopes.map(async ({ provider, block, settings }) => {
      const rights = await definitionOf(provider).clusterRights?.(block, settings, createSecrets());
      return rights ? [{ name: settings.name, ...rights }] : [];
    }),
  );
  const all = found.flat();
  const scopes = all.filter(({ name }) => name === (only ?? name));
  if (scopes.length === 0) {
    const names = all.map(({ name }) => name);
    const named = only === undefined ? '.' : ` called ${quoted(only)}.${didYouMean(only, names)}`;
    throw new UsageError(`${config.file} has no kubernetes or dask scope${named}`);
  }
  if (new Set(scopes.map(({ cluster }) => cluster)).size > 1) {
    throw new UsageError(
      `The scopes ${scopes.map(({ name }) => name).join(', ')} are not all in one cluster. Add --scope NAME.`,
    );
  }
  return [...ACCOUNT, ...scopes.flatMap(({ name, needs }) => rolesFor(name, needs))];
}
