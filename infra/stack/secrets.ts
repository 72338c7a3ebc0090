import type { Config, ScopeConfig } from '../../shared/config/load.ts';
import { isMapping } from '../../shared/config/shape.ts';
import { SSM_PREFIX } from '../../shared/model/secrets.ts';

export const isInSsm = (reference: string) => reference.startsWith(SSM_PREFIX);

/** Every key file below a value: a scope's own, its jump hosts' and its listed hosts'. */
export function keyFilesIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(keyFilesIn);
  if (!isMapping(value)) return [];
  return Object.entries(value).flatMap(([key, below]) =>
    /^identityFiles?$/.test(key) && Array.isArray(below) ? below.map(String) : keyFilesIn(below),
  );
}

/** What a function reads to log in to this scope's targets. */
export function sshSecretsOf({ settings: { ssh }, provider, block }: ScopeConfig): string[] {
  const listed = provider === 'hosts' ? keyFilesIn(block) : [];
  return [...keyFilesIn(ssh), ...listed, ...(ssh.passphrase === undefined ? [] : [ssh.passphrase])];
}

/** The config keys of the webhooks whose URL is written out. */
export function literalWebhooks({ alerts, deadManUrl }: Config): string[] {
  const owners = Object.entries(alerts.owners ?? {}).map(
    ([owner, { webhook }]) => [`alerts.owners.${owner}.webhook`, webhook] as const,
  );
  return [['alerts.webhook', alerts.webhook] as const, ...owners, ['deadManUrl', deadManUrl] as const].flatMap(
    ([key, url]) => (url === undefined || isInSsm(url) ? [] : [key]),
  );
}
