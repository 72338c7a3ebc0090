import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { parse } from 'yaml';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { readText } from '../read-limited.ts';
import { parseJson, quote } from '../http.ts';
import { type Login, serverId } from './login.ts';
import { timestamp } from './resources.ts';

export const LARGEST_OUTPUT = 1024 * 1024;

const pluginSchema = z.object({
  apiVersion: z.string().default('client.authentication.k8s.io/v1beta1'),
  command: z.string(),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
  interactiveMode: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
});

const credentialSchema = z.object({
  status: z.object({
    token: z.string().optional(),
    clientCertificateData: z.string().optional(),
    clientKeyData: z.string().optional(),
    expirationTimestamp: timestamp,
  }),
});

interface PluginPlace {
  /** The kubeconfig's folder, where a relative command starts. */
  folder: string;
  cluster: { server: string; 'certificate-authority-data'?: string };
}

/**
 * Runs a kubeconfig's `exec` credential plugin. The library's runner has no timeout and leaves the plugin a terminal to
 * prompt on; this one gives it a session of its own, with no terminal or input, and ends it at the deadline.
 */
export async function runExecPlugin(
  entry: unknown,
  { folder, cluster }: PluginPlace,
  deadline: Deadline,
): Promise<z.infer<typeof credentialSchema>['status']> {
  const plugin = pluginSchema.parse(entry);
  const fail = (problem: string) =>
    new Error(`the credential plugin ${plugin.command} ${problem}. Run kubectl once in a terminal to log in.`);
  if (plugin.interactiveMode === 'Always') {
    throw new Error(`the credential plugin ${plugin.command} always prompts. Use a service account's token instead.`);
  }

  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec }),
  };
  const command = plugin.command.includes('/') ? resolve(folder, plugin.command) : plugin.command;
  const child = spawn(command, plugin.args ?? [], { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const [stdout, stderr] = await deadline
    .run('it', () =>
      Promise.all([
        readText(child.stdout, LARGEST_OUTPUT),
        readText(child.stderr, LARGEST_OUTPUT),
        once(child, 'close'),
      ]),
    )
    .catch((error: unknown) => {
      if (child.pid !== undefined && child.exitCode === null && !child.signalCode) process.kill(-child.pid, 'SIGKILL');
      child.stdout.destroy();
      child.stderr.destroy();
      throw fail(`failed: ${messageOf(error)}`);
    });

  if (child.exitCode !== 0) throw fail(`failed: ${quote(stderr)}`);
  // Its output is a secret, so no error quotes it.
  const credential = credentialSchema.safeParse(parseJson(stdout));
  if (!credential.success) throw fail('printed no ExecCredential');
  return credential.data.status;
}

/** Also of a token file. A cluster with its certificates takes about 6 KiB. */
export const LARGEST_KUBECONFIG = 4 * 1024 * 1024;

// The library does not know the standard `tokenFile`.
const tokenFiles = z.object({
  users: z.array(z.object({ name: z.string(), user: z.object({ tokenFile: z.string().optional() }).nullish() })),
});

interface Source {
  config: KubeConfig;
  folder: string;
  document?: unknown;
}

function readWithinLimit(file: string): string {
  if (statSync(file).size <= LARGEST_KUBECONFIG) return readFileSync(file, 'utf8');
  throw new Error(`${file} is over the limit of ${LARGEST_KUBECONFIG / 2 ** 20} MiB. Check the path, or split it.`);
}

function readSource(file: string): Source[] {
  const config = new KubeConfig();
  const folder = dirname(resolve(file));
  try {
    const text = readWithinLimit(file);
    const document: unknown = parse(text, { logLevel: 'error', merge: true });
    if (document === null) return [];
    config.loadFromString(text, { onInvalidEntry: 'filter' });
    config.makePathsAbsolute(folder);
    return [{ config, folder, document }];
  } catch (error) {
    // Only the first line: a YAML error goes on to quote the file, which holds secrets.
    // eslint-disable-next-line preserve-caught-error
    throw new Error(`the kubeconfig ${file} cannot be read: ${messageOf(error).split('\n', 1).join()}`);
  }
}

function inCluster(): Source[] {
  if (!process.env['KUBERNETES_SERVICE_HOST']) return [];
  const config = new KubeConfig();
  config.loadFromCluster();
  return [{ config, folder: '/' }];
}

export class NoContext extends Error {
  /** The message without its fix, which is for a scope. */
  readonly problem: string;

  constructor(problem: string, fix: string) {
    super(`${problem} ${fix}`);
    this.problem = problem;
  }
}

/**
 * Merges as kubectl does, which the library does not: the first file to define a name wins, and a missing file is
 * passed over. With no kubeconfig it takes the pod's service account, and never falls back to localhost.
 */
export function kubeconfigLogin(wanted: string | undefined): Login {
  const files = (process.env['KUBECONFIG'] || join(homedir(), '.kube', 'config')).split(delimiter).filter(Boolean);
  const read = files.filter((file) => existsSync(file)).flatMap(readSource);
  const sources = read.length > 0 ? read : inCluster();
  const where = files.join(', ');
  if (sources.length === 0) {
    const what = wanted === undefined ? 'no cluster is named' : `context "${wanted}" was not found`;
    throw new NoContext(
      `${what}: there is no kubeconfig at ${where}.`,
      'Set KUBECONFIG, or give the scope an eks block.',
    );
  }

  const contexts = sources.flatMap(({ config }) => config.contexts);
  const name = wanted ?? sources.map(({ config }) => config.currentContext).find(Boolean);
  const context = contexts.find((entry) => entry.name === name);
  if (!context) {
    const what = name === undefined ? 'no current context is set' : `context "${name}" was not found`;
    const known = contexts.map((entry) => entry.name).join(', ') || 'none';
    throw new NoContext(`${what} in ${where}.`, `Set the scope's context to one that exists: ${known}.`);
  }
  const cluster = sources.flatMap(({ config }) => config.clusters).find((entry) => entry.name === context.cluster);
  if (!cluster || !URL.canParse(cluster.server)) {
    throw new Error(
      `context "${context.name}" names cluster "${context.cluster}", which has no server URL in ${where}.`,
    );
  }
  const source = sources.find(({ config }) => config.getUser(context.user));
  const user = source?.config.getUser(context.user) ?? { name: 'anonymous' };
  const folder = source?.folder ?? '/';
  const tokenFile = tokenFiles.safeParse(source?.document).data?.users.find((entry) => entry.name === user.name)
    ?.user?.tokenFile;

  return {
    id: serverId(cluster.server),
    label: read.length > 0 ? `context "${context.name}"` : "this pod's cluster",
    context: read.length > 0 ? context.name : undefined,
    namespace: context.namespace?.trim(),
    runsPlugin: Boolean(user.exec ?? user.authProvider),
    async credentials(deadline) {
      if (tokenFile) return { cluster, user: { ...user, token: readWithinLimit(resolve(folder, tokenFile)).trim() } };
      if (!user.exec) return { cluster, user };
      const place = { folder, cluster: { server: cluster.server, 'certificate-authority-data': cluster.caData } };
      const granted = await runExecPlugin(user.exec, place, deadline);
      const { token, clientCertificateData, clientKeyData, expirationTimestamp } = granted;
      const certificate = clientCertificateData &&
        clientKeyData && { certData: btoa(clientCertificateData), keyData: btoa(clientKeyData) };
      return { cluster, user: { ...user, exec: undefined, token, ...certificate }, expiresAt: expirationTimestamp };
    },
  };
}
