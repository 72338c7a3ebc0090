import { basename } from 'node:path';
import type { Config, ScopeConfig } from '../../shared/config/load.ts';
import { sinkBlocksOf } from '../../shared/model/alert-settings.ts';
import { SSM_PREFIX } from '../../shared/model/secrets.ts';
import { shellWord } from '../../shared/model/text.ts';
import type { DeployChecks } from '../../shared/providers/definition.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { keyFilesOf } from '../../shared/transport/ssh/port.ts';

const isInSsm = (reference: string) => reference.startsWith(SSM_PREFIX);

/** What works only on a laptop, or would put a secret into a bundle, each with its replacement. */
export async function laptopChecks(config: Config): Promise<DeployChecks> {
  const network = { vpc: config.deploy.vpc !== undefined };
  const refusals = literalWebhooks(config).map(
    (key) =>
      `${key} is written out, and its URL is a secret. Store it as a SecureString, and write ssm:/lastcall/${key.split('.').at(-1) ?? ''}.`,
  );
  if (config.links && !isInSsm(config.links.secret)) {
    refusals.push('links.secret is written out. Store it as a SecureString, and write ssm:/lastcall/link-secret.');
  }
  const warnings: string[] = [];
  for (const scope of config.scopes) {
    const { name } = scope.settings;
    const own = await definitionOf(scope.provider).deployChecks?.(scope.block, scope.settings, network);
    const placed = (text: string) => `Scope ${name}: ${text}`;
    refusals.push(...[...(await sshRefusals(scope)), ...(own?.refusals ?? [])].map(placed));
    warnings.push(...(own?.warnings ?? []).map(placed));
  }
  return { refusals, warnings };
}

async function sshRefusals({ provider, block, settings }: ScopeConfig): Promise<string[]> {
  const definition = definitionOf(provider);
  const { ssh } = settings;
  if (ssh.client === 'openssh')
    return [
      'ssh.client is openssh, and Lambda has neither the ssh program nor your ssh config. Use the built-in client, or run "lastcall sweep --watch" on a server.',
    ];
  const refusals = [...new Set(keyFilesOf(ssh))]
    .filter((path) => !isInSsm(path))
    .map(
      (path) =>
        `identityFile names the key file ${path}, and keys are never bundled. Write ssm:/lastcall/${basename(path)}, and run: aws ssm put-parameter --type SecureString --name ${shellWord(`/lastcall/${basename(path)}`)} --value ${shellWord(`file://${path}`)}`,
    );
  if (ssh.passphrase !== undefined && !isInSsm(ssh.passphrase)) {
    refusals.push('ssh.passphrase is written out. Store it as a SecureString, and write ssm:/lastcall/passphrase.');
  }
  if (ssh.agent && ssh.identityFiles.length > 0) {
    refusals.push('ssh.agent is on, and Lambda has no agent. Remove it, and name each key as ssm:/lastcall/key.');
  } else if (ssh.agent && (await definition.needsScopeKey?.(block, settings)) !== false) {
    const keyless = definition.keylessSetting ? `, or ${definition.keylessSetting}` : '';
    refusals.push(
      `with no ssh.identityFile it would use the ssh agent, and Lambda has none. Set ssh.identityFile: ssm:/lastcall/key${keyless}. To go by maxAge and deadlines alone, set ssh.agent: false.`,
    );
  }
  return refusals;
}

/** The config keys of the webhooks whose URL is written out. */
function literalWebhooks({ alerts, deadManUrl }: Config): string[] {
  const webhooks = sinkBlocksOf(alerts).map(({ key, webhook }) => [`${key}.webhook`, webhook] as const);
  return [...webhooks, ['deadManUrl', deadManUrl] as const].flatMap(([key, url]) =>
    url === undefined || isInSsm(url) ? [] : [key],
  );
}
