import { basename } from 'node:path';
import type { Config, ScopeConfig } from '../../shared/config/load.ts';
import type { JumpHost } from '../../shared/model/ssh.ts';
import type { DeployChecks } from '../../shared/providers/definition.ts';
import type { Ec2Config } from '../../shared/providers/ec2/schema.ts';
import { hopsOf } from '../../shared/providers/hosts/entry.ts';
import { readInventory } from '../../shared/providers/hosts/inventory.ts';
import type { HostsConfig } from '../../shared/providers/hosts/schema.ts';
import type { KubernetesConfig } from '../../shared/providers/kubernetes/config.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { isInSsm, keyFilesIn, literalWebhooks } from './secrets.ts';

/** What works only on a laptop, or would put a secret into a bundle, each with its replacement. */
export async function laptopChecks(config: Config): Promise<DeployChecks> {
  const network = { vpc: config.deploy.vpc !== undefined };
  const refusals = literalWebhooks(config).map(
    (key) =>
      `${key} is written out, and its URL is a secret. Store it as a SecureString, and write ssm:/lastcall/${key.split('.').at(-1) ?? ''}.`,
  );
  const warnings: string[] = [];
  for (const scope of config.scopes) {
    const { name } = scope.settings;
    const own = await definitionOf(scope.provider).deployChecks(scope.block, scope.settings, network);
    const placed = (text: string) => `Scope ${name}: ${text}`;
    refusals.push(...[...(await sshRefusals(scope)), ...own.refusals].map(placed));
    warnings.push(...own.warnings.map(placed));
  }
  return { refusals, warnings };
}

async function sshRefusals(scope: ScopeConfig): Promise<string[]> {
  const { ssh } = scope.settings;
  const refusals = [...new Set(keyFilesIn(ssh))]
    .filter((path) => !isInSsm(path))
    .map(
      (path) =>
        `identityFile names the key file ${path}, and keys are never bundled. Store it as a SecureString, and write ssm:/lastcall/${basename(path)}.`,
    );
  if (ssh.passphrase !== undefined && !isInSsm(ssh.passphrase)) {
    refusals.push('ssh.passphrase is written out. Store it as a SecureString, and write ssm:/lastcall/passphrase.');
  }
  if (ssh.agent && ssh.identityFiles.length > 0) {
    refusals.push('ssh.agent is on, and Lambda has no agent. Remove it, and name each key as ssm:/lastcall/key.');
  } else if (ssh.agent && (await needsScopeKey(scope))) {
    const keyless = { ec2: ', or ec2.instanceConnect: true', kubernetes: ', or instances.probe: exec' }[scope.provider];
    refusals.push(
      `with no ssh.identityFile it would use the ssh agent, and Lambda has none. Set ssh.identityFile: ssm:/lastcall/key${keyless ?? ''}. To go by maxAge and deadlines alone, set ssh.agent: false.`,
    );
  }
  return refusals;
}

/** Whether some server on the way to its targets has no key of its own. */
async function needsScopeKey({ provider, block, settings }: ScopeConfig): Promise<boolean> {
  const lacksKey = (last: JumpHost | undefined) =>
    last !== undefined && [...hopsOf(last), last].some(({ identityFiles }) => !identityFiles?.length);
  switch (provider) {
    case 'ec2':
      return !(block as Ec2Config).instanceConnect || lacksKey(settings.ssh.jump);
    case 'hosts':
      return [...(await readInventory(block as HostsConfig, settings)).hosts.values()].some(({ way }) => lacksKey(way));
    case 'kubernetes': {
      const { instances } = block as KubernetesConfig;
      return instances !== undefined && instances.probe !== 'exec';
    }
    default:
      return false;
  }
}
