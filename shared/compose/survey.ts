import { homedir } from 'node:os';
import { isAbsolute, join, relative, resolve, sep } from 'node:path';
import { getProfileName, parseKnownFiles } from '@smithy/core/config';
import { messageOf } from '../model/errors.ts';
import { counted } from '../model/text.ts';
import { ec2Schema } from '../providers/ec2/schema.ts';
import { readHostsFile } from '../providers/hosts/file.ts';
import type { Survey } from '../runbook/init.ts';
import { kubeconfigLogin, NoContext } from '../transport/kubernetes/kubeconfig.ts';
import { createSecrets } from '../transport/secrets.ts';
import { Keyring } from '../transport/ssh/keyring.ts';

/** OpenSSH's usual keys, and SkyPilot's. */
const KEY_NAMES = ['id_ed25519', 'id_ecdsa', 'id_rsa', 'sky-key'];

export interface Surveyed {
  survey: Survey;
  /** What was and was not found, a sentence each. */
  remarks: string[];
  refused: string[];
}

/** Reads local files only: it makes no network call, and runs no credential helper. A bad host file is a `UsageError`. */
export async function surveyMachine(files: string[], configFolder: string): Promise<Surveyed> {
  const remarks: string[] = [];
  const refused: string[] = [];
  const aws = await findAws(remarks);
  const kubernetes = findKubernetes(remarks);

  const hostFiles: Survey['hostFiles'] = [];
  for (const file of new Set(files.map((each) => resolve(each)))) {
    const { format, entries, refused: refusals } = await readHostsFile(file);
    const path = pathInConfig(file, configFolder);
    hostFiles.push({ path, format, hosts: entries.length });
    remarks.push(`Hosts: ${path} (${format}) names ${counted(entries.length, 'host')}.`);
    refused.push(...refusals.map((each) => each.refused));
  }

  const keyFiles = await usableKeys();
  const hasAgent = Boolean(process.env['SSH_AUTH_SOCK']);
  const logins = [...keyFiles, ...(hasAgent ? ['the agent'] : [])];
  remarks.push(`ssh: ${logins.join(', ') || 'no agent, and none of the usual keys without a passphrase'}.`);
  return { survey: { aws, kubernetes, hostFiles, keyFiles, hasAgent }, remarks, refused };
}

async function findAws(remarks: string[]): Promise<Survey['aws']> {
  const { env } = process;
  const name = getProfileName({});
  const profile = (await parseKnownFiles({}))[name];
  const written = env['AWS_REGION'] || env['AWS_DEFAULT_REGION'] || profile?.['region'];
  if (!profile && !written && !env['AWS_ACCESS_KEY_ID']) {
    remarks.push(`AWS: no profile ${name}, and no credentials or region in the environment.`);
    return undefined;
  }
  const region = ec2Schema.safeParse({ regions: written }).data?.regions[0];
  const source = profile ? `the AWS profile ${name}` : 'the AWS settings in the environment';
  remarks.push(`AWS: ${source}, ${region ? `region ${region}` : 'with no usable region'}.`);
  return { source, region };
}

function findKubernetes(remarks: string[]): Survey['kubernetes'] {
  try {
    const { context, namespace, label } = kubeconfigLogin(undefined);
    remarks.push(`Kubernetes: ${label}.`);
    return { context, namespace };
  } catch (error) {
    remarks.push(`Kubernetes: ${error instanceof NoContext ? error.problem : messageOf(error)}`);
    return undefined;
  }
}

/** A key that cannot be opened would make every command refuse the config. */
async function usableKeys(): Promise<string[]> {
  const keyring = new Keyring(createSecrets());
  const tried = await Promise.allSettled(
    KEY_NAMES.map((name) => keyring.check({ identityFiles: [join(homedir(), '.ssh', name)], agent: false })),
  );
  return KEY_NAMES.filter((_name, index) => tried[index]?.status === 'fulfilled').map((name) => `~/.ssh/${name}`);
}

/** From the config's folder or from home where it can be, so that the config can be moved or shared. */
export function pathInConfig(file: string, configFolder: string): string {
  const within = (folder: string) => {
    const path = relative(folder, file);
    return path.split(sep)[0] === '..' || isAbsolute(path) ? undefined : path;
  };
  const [near, atHome] = [within(configFolder), within(homedir())];
  return near !== undefined ? `./${near}` : atHome !== undefined ? `~/${atHome}` : file;
}
