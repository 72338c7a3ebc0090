import { z } from 'zod';
import { parseAddress, parseUser } from '../../../config/address.ts';
import { isMapping } from '../../../config/shape.ts';
import { sshSchema } from '../../../config/ssh.ts';
import { validateYaml } from '../../../config/validate.ts';
import { parseYaml, type YamlFile } from '../../../config/yaml.ts';
import { parsedText, port, text } from '../../../model/values.ts';
import { CLUSTER_TAG, type Entry, type Hop, keyPath } from '../entry.ts';
import { fault, type Source } from '../source.ts';

export type OrchestratorFormat = 'SkyPilot on-prem cluster' | 'SkyPilot node pools' | 'dstack fleet';

const KEYS =
  /^(cluster|ips|name|auth|type|hosts|ip|hostname|port|user|identity_file|proxy_jump|ssh_(user|private_key|config))$/i;

const address = parsedText(parseAddress);
const login = {
  user: parsedText(parseUser).optional(),
  port: port.optional(),
  identity_file: sshSchema.shape.identityFile,
};
type Login = z.output<z.ZodObject<typeof login>>;

const onPrem = z.object({
  cluster: z.object({ ips: z.array(address), name: text.optional() }),
  auth: z.object({ ssh_user: login.user, ssh_private_key: login.identity_file }).optional(),
});

const poolHost = z.union([address.transform((ip) => ({ ip })), z.object({ ip: address, ...login })]);
const nodePools = z.record(z.string(), z.object({ ...login, hosts: z.array(poolHost) }));

const proxyJump = z.object({ hostname: address, ...login }).optional();
const fleetHost = z.union([
  address.transform((hostname) => ({ hostname, proxy_jump: undefined })),
  z.object({ hostname: address, ...login, proxy_jump: proxyJump }),
]);
const fleet = z.object({
  name: text.optional(),
  ssh_config: z.object({ ...login, proxy_jump: proxyJump, hosts: z.array(fleetHost) }),
});

export function readOrchestratorFile(source: Source): { format: OrchestratorFormat; found: Entry[] } {
  const parsed = parseYaml(source.text, source.file);
  const top = tidied(parsed.value);
  const yaml = { ...parsed, value: top };
  if (isMapping(top)) {
    const has = (value: unknown, key: string) => isMapping(value) && key in value;
    if ('ssh_config' in top) return { format: 'dstack fleet', found: fleetEntries(yaml) };
    if (has(top.cluster, 'ips')) return { format: 'SkyPilot on-prem cluster', found: onPremEntries(yaml) };
    if (Object.values(top).some((pool) => isMapping(pool) && 'hosts' in pool && !isMapping(pool.hosts))) {
      return { format: 'SkyPilot node pools', found: poolEntries(yaml) };
    }
  }
  throw fault(
    { file: source.file, line: yaml.lineOf([]) },
    'this YAML names no ssh hosts in a form that lastcall reads. Give a SkyPilot file with cluster.ips or node pools, ' +
      'a dstack fleet with ssh_config, or an Ansible inventory that names its hosts.',
  );
}

/** Our keys in lower case, and without those left empty. Passwords go here, before any message could quote one. */
function tidied(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(tidied);
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, item]) => item !== null && !/^(password|ssh_key)$/i.test(key))
      .map(([key, item]) => [KEYS.test(key) ? key.toLowerCase() : key, tidied(item)]),
  );
}

/** What the address itself says comes first, then each login in turn. */
function hopOf(file: string, { host, port, user }: Hop, own: Login, shared: Login = {}): Hop {
  return {
    host,
    port: port ?? own.port ?? shared.port,
    user: user ?? own.user ?? shared.user,
    identityFiles: (own.identity_file ?? shared.identity_file)?.map((path) => keyPath(path, { file })),
  };
}

function onPremEntries(yaml: YamlFile): Entry[] {
  const { cluster, auth } = validateYaml(yaml, onPrem);
  return cluster.ips.map((ip) => ({
    ...hopOf(yaml.file, ip, { user: auth?.ssh_user, identity_file: auth?.ssh_private_key }),
    tags: { [CLUSTER_TAG]: cluster.name ?? 'on-prem' },
  }));
}

function poolEntries(yaml: YamlFile): Entry[] {
  return Object.entries(validateYaml(yaml, nodePools)).flatMap(([name, pool]) =>
    pool.hosts.map(({ ip, ...own }) => ({ ...hopOf(yaml.file, ip, own, pool), tags: { pool: name } })),
  );
}

function fleetEntries(yaml: YamlFile): Entry[] {
  const { name, ssh_config: shared } = validateYaml(yaml, fleet);
  return shared.hosts.map(({ hostname, proxy_jump: jump = shared.proxy_jump, ...own }) => ({
    ...hopOf(yaml.file, hostname, own, shared),
    jump: jump && hopOf(yaml.file, jump.hostname, jump),
    ...(name !== undefined && { tags: { fleet: name } }),
  }));
}
