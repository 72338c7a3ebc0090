import type { Config } from '../config/load.ts';
import { Deadline } from '../model/deadline.ts';
import { UsageError } from '../model/errors.ts';
import { MINUTE, systemClock } from '../model/time.ts';
import { providerDefinitions } from '../providers/registry.ts';
import { forward, type HintSink, LocalChecks } from '../runbook/forward.ts';
import { putHints } from '../transport/events.ts';
import { type Invocation, unlessInterrupted } from './invocation.ts';
import { createLogs, print } from './output.ts';
import { disarmedBesideStack, commandForAlerts, readConfig, withInstallation } from './session.ts';

const WATCHED = providerDefinitions.filter(({ watches }) => watches).map(({ key }) => key);

/** Runs until it is interrupted. */
export async function forwardCommand({ bus }: { bus?: string }, invocation: Invocation): Promise<number> {
  if (invocation.stack !== undefined) {
    throw new UsageError('forward needs a config for its scopes, so it takes no --stack. Put stack: NAME there.');
  }
  if (bus !== undefined && invocation.local) throw new UsageError('--bus and --local exclude each other. Keep one.');
  const config = await readConfig(invocation);
  if (!config.scopes.some(({ provider }) => WATCHED.includes(provider))) {
    throw new UsageError(`forward needs a ${WATCHED.join(' or ')} scope, and ${config.file} has none. Add one.`);
  }
  const isDeployed = !invocation.local && (config.stack !== undefined || 'table' in config.store);
  if (isDeployed || bus !== undefined) await toBus(config, bus ?? config.deploy.eventBus, invocation);
  else await toLocalChecks(disarmedBesideStack(config, invocation), invocation);
  return print({ command: 'forward', targets: [], errors: [], message: 'Stopped forwarding.' }, invocation);
}

/** It needs no store, no ssh key and none of the other scopes. */
async function toBus(config: Config, bus: string, invocation: Invocation): Promise<void> {
  const { signal } = invocation;
  const { log } = createLogs(invocation);
  const scopes = config.scopes
    .filter(({ provider }) => WATCHED.includes(provider))
    .map(({ settings, ...scope }) => ({
      ...scope,
      settings: { ...settings, ssh: { ...settings.ssh, identityFiles: [] } },
    }));
  const sink: HintSink = (hints, deadline) => putHints(bus, hints, deadline, config.deploy.region);
  await withInstallation({ ...config, scopes }, { log }, async (installation) => {
    await unlessInterrupted(signal, () => sink([], Deadline.after(systemClock, MINUTE)));
    log.info('Forwarding changes to pods', { bus });
    await forward({ scopes: await installation.scopes(), log }, systemClock, sink, signal);
  });
}

async function toLocalChecks(config: Config, invocation: Invocation): Promise<void> {
  const { signal } = invocation;
  const logs = createLogs(invocation);
  await withInstallation(config, { ...logs, signal, ...commandForAlerts(config) }, async (installation) => {
    const engine = await installation.engine();
    logs.log.info('Checking pods here as they change', { store: engine.store.name });
    // An interruption halts the checks under way, so they are not waited for.
    await unlessInterrupted(signal, () => forward(engine, systemClock, new LocalChecks(engine).sink, signal));
  }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
}
