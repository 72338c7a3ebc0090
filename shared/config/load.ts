import { dirname, resolve } from 'node:path';
import type { AlertSettings } from '../model/alert-settings.ts';
import { UsageError } from '../model/errors.ts';
import type { LinkSettings } from '../model/link.ts';
import { resolvePolicy, type ScopeRules } from '../model/policy.ts';
import type { SshSettings } from '../model/ssh.ts';
import type { Duration } from '../model/time.ts';
import { quoted } from '../model/values.ts';
import { nextFreeTime } from '../model/working-hours.ts';
import { DEPLOY_DEFAULTS, type DeploySettings } from './deploy.ts';
import { readTextFile, resolvePath } from './files.ts';
import { configSchema, DEFAULT_STORE_PATH, type ProviderBlock } from './schema.ts';
import { resolveSsh } from './ssh.ts';
import { formatPath, located, validateYaml } from './validate.ts';
import { MOST_YAML_BYTES, parseYaml, type YamlPath } from './yaml.ts';

/** A scope as the config gives it, apart from its provider's block. */
export interface ScopeSettings extends ScopeRules {
  groupBy?: string;
  teamBy?: string;
  ssh: SshSettings;
  /** Every jump host that the config names, in any scope, as `host`. */
  jumpHosts: string[];
  /** Relative paths start here. */
  configFolder: string;
}

export interface ScopeConfig {
  settings: ScopeSettings;
  hourlyCost?: number;
  /** The provider's key. */
  provider: string;
  /** The output of that provider's schema. */
  block: unknown;
}

/** Every path in it is absolute, but those inside a provider's block. */
export interface Config {
  file: string;
  folder: string;
  interval: Duration;
  store: { path: string } | { table: string };
  stack?: string;
  alerts: AlertSettings;
  links?: LinkSettings;
  /** A secret, or `ssm:/name`. */
  deadManUrl?: string;
  deploy: DeploySettings;
  scopes: ScopeConfig[];
}

export async function loadConfig(file: string, providers: readonly ProviderBlock[]): Promise<Config> {
  return parseConfig(await readTextFile(file, MOST_YAML_BYTES), file, providers);
}

/** Reads no file: `file` names the text in messages, and its folder is where relative paths start. */
export function parseConfig(text: string, file: string, providers: readonly ProviderBlock[]): Config {
  const yaml = parseYaml(text, file);
  const written = validateYaml(yaml, configSchema(providers));
  const refuse = (path: YamlPath, problem: string) =>
    new UsageError(located(yaml, path, `${formatPath(path)} ${problem}`));

  const folder = dirname(resolve(file));
  const { interval, store, stack, alerts = {}, links, deadManUrl, deploy = DEPLOY_DEFAULTS } = written;
  const hops = [written, ...written.scopes].flatMap(({ ssh }) => ssh?.jump ?? []);
  const jumpHosts = [...new Set(hops.map(({ host }) => host))];
  const providerKeys = providers.map(({ key }) => key);

  const scopes = written.scopes.map((scope, index): ScopeConfig => {
    const path = ['scopes', index];
    const { name, mode, groupBy, teamBy, hourlyCost, beforeStop, workingHours } = scope;
    const first = written.scopes.findIndex((other) => other.name.toLowerCase() === name.toLowerCase());
    if (first < index) {
      const line = yaml.lineOf(['scopes', first, 'name']);
      throw refuse([...path, 'name'], `is ${quoted(name)}, which line ${line} already uses. Rename one of the two.`);
    }

    const [own, extra] = Object.entries<unknown>(scope).filter(([key]) => providerKeys.includes(key));
    if (!own) throw refuse(path, `has no provider. Add one of these keys: ${providerKeys.join(', ')}.`);
    if (extra) throw refuse(path, `has both ${own[0]} and ${extra[0]}. Give each provider a scope of its own.`);

    const ssh = resolveSsh({ ...written.ssh, ...scope.ssh }, folder);
    if ('problem' in ssh) throw refuse([...(scope.ssh?.jump ? path : []), 'ssh', 'jump'], ssh.problem);

    const policy = resolvePolicy(written.policy, scope.policy);
    // In UTC, so that the answer is the same all year.
    if (nextFreeTime(workingHours && { ...workingHours, timeZone: 'UTC' }, 0, policy.warnFor + interval) === Infinity) {
      const problem =
        'leaves no break that is longer than warnFor and one interval, so nothing idle would ever be ended.';
      throw refuse([...path, 'workingHours'], `${problem} Shorten them, or set idleAfter: off.`);
    }
    const rules = { name, mode, interval, policy, beforeStop, workingHours };
    const settings = { ...rules, groupBy, teamBy, ssh: ssh.value, jumpHosts, configFolder: folder };
    return { settings, hourlyCost, provider: own[0], block: own[1] };
  });

  const place = store?.table
    ? { table: store.table }
    : { path: resolvePath(store?.path ?? DEFAULT_STORE_PATH, folder) };
  return { file: resolve(file), folder, interval, store: place, stack, alerts, links, deadManUrl, deploy, scopes };
}
