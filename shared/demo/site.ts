import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { type Config, parseConfig } from '../config/load.ts';
import { providerDefinitions } from '../providers/registry.ts';
import type { Reply } from '../report/reply.ts';
import { newKey, type PretendHost, startPretendHost, STOP_COMMAND } from './host.ts';

export const DEMO_POLICY = { idleAfter: '4s', warnFor: '4s', hungAfter: '4s' };

export interface DemoSite {
  config: Config;
  hosts: Record<'busy' | 'idle' | 'stalling', PretendHost>;
  close(): Promise<void>;
}

/** Three pretend hosts, and an ordinary config for them in a temporary folder. */
export async function startDemoSite(): Promise<DemoSite> {
  const folder = await mkdtemp(join(tmpdir(), 'lastcall-demo-'));
  await writeFile(join(folder, 'key'), newKey(), { mode: 0o600 });
  const hosts = {
    busy: await startPretendHost({ cpuCores: 8, gpuPercent: 97, job: ['python3', 'train.py'] }),
    idle: await startPretendHost({ cpuCores: 0.02, gpuPercent: 0 }),
    stalling: await startPretendHost(undefined),
  };
  const list = Object.values(hosts).map(({ name }) => name);
  const written = {
    // The demo sweeps more often than this, and a slow machine must not look like a gap.
    interval: '1m',
    policy: DEMO_POLICY,
    ssh: { user: 'demo', identityFile: 'key', timeout: '2s' },
    scopes: [{ name: 'demo', mode: 'enforce', hosts: { list, stopCommand: STOP_COMMAND } }],
  };
  return {
    config: parseConfig(stringify(written), join(folder, 'lastcall.yml'), providerDefinitions),
    hosts,
    async close() {
      for (const host of Object.values(hosts)) host.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

/** What the demo promises and has not happened. The hosts are asked too, so lastcall's own word is not enough. */
export function unmetPromises({ hosts }: Pick<DemoSite, 'hosts'>, { targets, history = [] }: Reply): string[] {
  const { busy, idle, stalling } = hosts;
  const verdictOf = (host: PretendHost) => targets.find(({ name }) => name === host.name)?.verdict;
  const has = (wanted: string) => history.some(({ name, event }) => name === idle.name && event === wanted);
  const promises: [string, boolean][] = [
    ['the idle host was not warned', has('warned')],
    ['the idle host was not stopped', has('acted') && idle.wasStopped()],
    ['the stop was not confirmed', has('confirmed')],
    ['the busy host was not left at work', verdictOf(busy) === 'busy' && !busy.wasStopped()],
    ['the stalling host was not found hung', verdictOf(stalling) === 'hung'],
  ];
  return promises.filter(([, isKept]) => !isKept).map(([failure]) => failure);
}
