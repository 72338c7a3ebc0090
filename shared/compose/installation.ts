import { createAlerts } from '../alerts/alerts.ts';
import type { Config, ScopeConfig } from '../config/load.ts';
import type { Engine } from '../engine/engine.ts';
import { createJumpHosts } from '../machines/jump-hosts.ts';
import type { Alert } from '../model/alert.ts';
import { UsageError } from '../model/errors.ts';
import type { Log } from '../model/log.ts';
import type { Scope } from '../model/provider.ts';
import type { Store } from '../model/store.ts';
import { type Clock, systemClock } from '../model/time.ts';
import { digest } from '../model/text.ts';
import { definitionOf } from '../providers/registry.ts';
import type { Installation } from '../runbook/installation.ts';
import { createSecrets } from '../transport/secrets.ts';
import { createSshClient } from '../transport/ssh/client.ts';
import type { JumpChain, JumpKeyPins } from '../transport/ssh/port.ts';
import { interruptible } from './interruptible.ts';
import { tryStoreWrite } from './store-trial.ts';

export interface ComposeOptions {
  log: Log;
  /** For the engine's lines and the ssh client's, if they are to be treated otherwise than the rest. */
  engineLog?: Log;
  sshLog?: Log;
  /** Takes the place of each alert's log line. */
  showAlert?: (alert: Alert) => void;
  clock?: Clock;
  /** In place of the one that the config names. */
  store?: Store;
  /** For commands that only look: no store is created, and a write is refused. */
  readOnly?: boolean;
  /** How an operator reaches this installation, as the start of a command line. */
  command?: string;
  /** Where that command works, if not everywhere: `only on ops1`. Each alert that gives it says so. */
  commandWorks?: string;
  /** Told of each alert as it is sent. */
  onAlert?: (alert: Alert) => void;
  /** Halts all work for good, as on Ctrl-C. `close` then frees the leases. */
  signal?: AbortSignal;
}

/** The composition root. It opens nothing until it is asked for, and `close` leaves nothing open. */
export function compose(config: Config, options: ComposeOptions): Installation {
  const { log, engineLog = log, sshLog = log, clock = systemClock, readOnly = false, signal } = options;
  const secrets = createSecrets();
  let store: Promise<Store> | undefined;
  const getStore = () => (store ??= openOwnStore());
  const sinks = createAlerts(config.alerts, {
    log,
    secrets,
    links: config.links,
    store: getStore,
    show: options.showAlert,
  });
  const alerts: typeof sinks = {
    ...sinks,
    send(alert, ...rest) {
      options.onAlert?.(alert);
      return sinks.send(options.commandWorks ? sayingWhere(alert, options.commandWorks) : alert, ...rest);
    },
  };
  let engine: Promise<Engine> | undefined;
  let scopes: Promise<Scope[]> | undefined;
  const openedScopes: Scope[] = [];

  async function openOwnStore(): Promise<Store> {
    if (options.store) return options.store;
    const { openStore } = await import('../store/open.ts');
    const opened = await openStore(config.store, { readOnly });
    return signal ? interruptible(opened, signal, clock) : opened;
  }
  const ssh = createSshClient({ secrets, log: sshLog, jumpKeys: jumpKeyPins(getStore, readOnly) });
  const jumpHosts = createJumpHosts(
    async () => (await Promise.all(config.scopes.map(jumpChainsOf))).flat(),
    () => ssh.hostKeys(),
  );

  async function openScope({ settings, provider: key, block, hourlyCost }: ScopeConfig): Promise<Scope> {
    if (settings.ssh.identityFiles.length > 0) await ssh.checkIdentity(settings.ssh);
    const peers = config.scopes.filter(({ provider }) => provider === key);
    const provider = await definitionOf(key).open(
      block,
      { scope: settings, clock, log, secrets, ssh, jumpHosts },
      peers,
    );
    if (settings.beforeStop && !provider.runHook) {
      await provider.close?.();
      throw new UsageError(
        `Scope ${settings.name} has beforeStop, but lastcall cannot run a command on its targets. Remove the key.`,
      );
    }
    return { ...settings, provider, hourlyCost, selection: digest(key, JSON.stringify(block)) };
  }

  async function openScopes(): Promise<Scope[]> {
    for (const scope of config.scopes) openedScopes.push(await openScope(scope));
    return openedScopes;
  }
  const getScopes = () => (scopes ??= openScopes());

  async function openEngine(): Promise<Engine> {
    const command = options.command ?? 'lastcall';
    // A bad key or hosts file must be refused before the store is touched.
    return { scopes: await getScopes(), store: await getStore(), alerts, log: engineLog, command };
  }

  return {
    config,
    clock,
    secrets,
    alerts,
    store: getStore,
    tryStoreWrite: (deadline) => tryStoreWrite(config.store, deadline),
    scopes: getScopes,
    engine: () => (engine ??= openEngine()),
    async close() {
      alerts.close();
      await Promise.allSettled([ssh.close(), ...openedScopes.map(async ({ provider }) => provider.close?.())]);
      await (await store?.catch(() => undefined))?.close();
    },
  };
}

/** In each target's note, since an owner's sinks get none of an alert's details. */
function sayingWhere(alert: Alert, commandWorks: string): Alert {
  const where = `The lastcall command below works ${commandWorks}.`;
  const targets = alert.targets.map((target) =>
    target.holdWith?.length ? { ...target, note: target.note ? `${target.note} ${where}` : where } : target,
  );
  return { ...alert, targets };
}

async function jumpChainsOf({ settings, provider, block }: ScopeConfig): Promise<JumpChain[]> {
  const { jump, knownHostsFile } = settings.ssh;
  const others = await definitionOf(provider).jumpChains?.(block, settings);
  return [{ jump, identity: settings.ssh, knownHostsFile }, ...(others ?? [])];
}

function jumpKeyPins(getStore: () => Promise<Store>, readOnly: boolean): JumpKeyPins {
  const pinned: JumpKeyPins['pinned'] = async (server, deadline) =>
    (await (await getStore()).records('hostKey', [server], deadline)).get(server)?.key;
  return {
    pinned,
    async pin(server, key, deadline) {
      if (readOnly) return (await pinned(server, deadline)) ?? key;
      const store = await getStore();
      const stored = await store.update('hostKey', server, (current) => (current?.key ? undefined : { key }), deadline);
      return stored?.key ?? key;
    },
  };
}
