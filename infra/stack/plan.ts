import { compose } from '../../shared/compose/installation.ts';
import { readTextFile } from '../../shared/config/files.ts';
import type { Config, ScopeConfig } from '../../shared/config/load.ts';
import { checkDuration } from '../../shared/engine/engine.ts';
import { UsageError } from '../../shared/model/errors.ts';
import { DAY, type Duration, formatDuration, MINUTE, SECOND } from '../../shared/model/time.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { alarmWarnings } from './monitoring.ts';
import { laptopChecks } from './refusals.ts';
import type { StackFacts } from './template.ts';

/** CloudWatch looks back a week at most, and the alarm needs three intervals. */
export const LONGEST_INTERVAL = 2 * DAY;
export const LONGEST_FUNCTION = 15 * MINUTE;
const MOST_KNOWN_HOSTS_BYTES = 16 * 1024 * 1024;
/** To load the providers on a cold start, and to close. */
const CHECK_MARGIN = 15 * SECOND;
/** For `lastcall package` on a config that names none. */
const DEFAULT_STACK = 'lastcall';

export interface StackPlan extends StackFacts {
  /** As the functions get it: with no secret, and no path outside the bundle. */
  config: Config;
  /** Further files of the bundle, by name. */
  files: Record<string, string>;
  checkTimeout: Duration;
  warnings: string[];
}

export function stackFacts({ stack: name = DEFAULT_STACK, store }: Config): StackFacts {
  return { name, table: 'table' in store ? store.table : `${name}-store` };
}

/** Reads only local files. Throws one `UsageError` with all that cannot be deployed. */
export async function planStack(written: Config, { mustBeNamed = false } = {}): Promise<StackPlan> {
  const refuse = (problems: string[]) => new UsageError(problems.map((each) => `${written.file}: ${each}`).join('\n'));
  const { refusals, warnings } = await laptopChecks(written);
  if (mustBeNamed && written.stack === undefined) {
    refusals.unshift(`It names no stack. Add a line such as "stack: lastcall", so that commands go to the stack too.`);
  }
  const interval = Math.ceil(written.interval / MINUTE) * MINUTE;
  if (interval > LONGEST_INTERVAL) {
    refusals.push(
      `interval is ${formatDuration(interval)}, too long for CloudWatch to notice missing sweeps. Use ${formatDuration(LONGEST_INTERVAL)} or less.`,
    );
  }
  if (refusals.length > 0) throw refuse(refusals);
  if (interval !== written.interval) {
    warnings.push(
      `interval is ${formatDuration(written.interval)}, and a schedule counts whole minutes. The stack uses ${formatDuration(interval)}.`,
    );
  }

  const { name, table } = stackFacts(written);
  const files: StackPlan['files'] = {};
  const scopes = await Promise.all(written.scopes.map((scope) => selfContained(scope, interval, files)));
  const config = { ...written, file: '', folder: '', stack: name, store: { table }, interval, scopes };

  const slowest = await slowestCheck(config);
  const checkTimeout = slowest.duration + CHECK_MARGIN;
  if (checkTimeout > LONGEST_FUNCTION) {
    throw refuse([
      `Scope ${slowest.scope}: one check may take ${formatDuration(checkTimeout)}, and Lambda allows ${formatDuration(LONGEST_FUNCTION)}. Shorten ssh.timeout.`,
    ]);
  }
  return { name, table, config, files, checkTimeout, warnings: [...warnings, ...alarmWarnings(config)] };
}

async function selfContained(scope: ScopeConfig, interval: Duration, files: StackPlan['files']): Promise<ScopeConfig> {
  const { settings } = scope;
  const block = (await definitionOf(scope.provider).inlineFiles?.(scope.block, settings)) ?? scope.block;
  const ssh = { ...settings.ssh, agent: false, configFile: undefined };
  if (ssh.knownHostsFile !== undefined) {
    const keys = await readTextFile(ssh.knownHostsFile, MOST_KNOWN_HOSTS_BYTES);
    const text = keys.replace(/^\s*#.*/gm, '');
    ssh.knownHostsFile = Object.keys(files).find((name) => files[name] === text) ?? `known_hosts.${settings.name}`;
    files[ssh.knownHostsFile] = text;
  }
  return { ...scope, block, settings: { ...settings, interval, ssh, configFolder: '' } };
}

/** Opening a provider makes no call. */
async function slowestCheck(config: Config): Promise<{ scope: string; duration: Duration }> {
  const quiet = () => undefined;
  const installation = compose(config, { log: { info: quiet, warn: quiet, error: quiet }, readOnly: true });
  try {
    return (await installation.engine()).scopes
      .map(({ name, provider }) => ({ scope: name, duration: checkDuration(provider) }))
      .reduce((slowest, each) => (each.duration > slowest.duration ? each : slowest), { scope: '', duration: 0 });
  } finally {
    await installation.close();
  }
}
