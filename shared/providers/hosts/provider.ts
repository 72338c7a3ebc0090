import { z } from 'zod';
import { resolveKeyPath } from '../../config/files.ts';
import { teamIn } from '../../config/target-settings.ts';
import { assessMachine } from '../../machines/assess.ts';
import type { MachineObservation } from '../../machines/observation.ts';
import { errands } from '../../machines/probe/errands.ts';
import { probeMachine } from '../../machines/probe/probe.ts';
import { inAnyLogin } from '../../machines/probe/script.ts';
import { overSsh } from '../../machines/probe/way-in.ts';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { NoObservation, Observation } from '../../model/observation.ts';
import type { ByTarget, Confirmation, Look, Outcome, Provider, Reread } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { printable } from '../../model/text.ts';
import { SECOND } from '../../model/time.ts';
import type { Opening } from '../definition.ts';
import { diagnose } from './doctor.ts';
import { findGroups, type Site } from './groups.ts';
import { type Host, NO_STOP_COMMAND, routeOf, targetOf } from './host.ts';
import { readInventory, withReprieves } from './inventory.ts';
import type { HostsConfig } from './schema.ts';
import { hasBegun, stopConfirmation, stopOutcome, stopScript } from './stop.ts';

export const PAGE_SIZE = 1000;
const NOT_LISTED = 'the host is no longer in the config';
const UNLISTED: NoObservation = { kind: 'none', cause: 'not in the config', message: NOT_LISTED };

/** The hosts on which `stopCommand` is known to have begun, and did not fail when it last did. */
const calledSchema = z.array(z.string()).catch([]);

const givenName = ({ entry }: Host) => entry.aliases?.[0] ?? entry.host;

export async function openHosts(...opening: Opening<HostsConfig>): Promise<Provider<MachineObservation>> {
  const [config, context, peers = []] = opening;
  const { stopCommand } = config;
  const { scope, ssh } = context;
  const { hosts, refused } = await readInventory(config, scope);
  const others: Site[] = [];
  for (const { block, settings } of peers.filter(({ settings }) => settings.name !== scope.name)) {
    others.push({ scope: settings, hosts: (await readInventory(block, settings)).hosts });
  }
  for (const [id, host] of hosts) {
    const twins = others.flatMap((site) => site.hosts.get(id) ?? []);
    hosts.set(id, withReprieves(host, twins));
  }
  const ownKeys = (config.list ?? []).flatMap(({ identityFile = [] }) => identityFile);
  if (ownKeys.length > 0) {
    const identityFiles = [...new Set(ownKeys)].map((path) => resolveKeyPath(path, scope.configFolder));
    await ssh.checkIdentity({ ...scope.ssh, identityFiles, agent: false });
  }

  const ordered = [...hosts.values()];
  const groups = findGroups([{ scope, hosts }, ...others]);
  const stop = stopCommand === undefined ? undefined : { command: stopCommand, endsBill: config.stopEndsBill };
  const { timeout } = scope.ssh;
  const namesakes = groupBy(ordered, givenName);
  const targetFor = (host: Host): Target => ({
    ...targetOf(host, stop !== undefined),
    ...groups.of(host),
    team: teamIn(host.entry.tags ?? {}, scope.teamBy),
    ...(namesakes.get(givenName(host))?.length === 1 && {
      label: host.entry.aliases?.map(printable)[0],
      lastingId: `hosts:name/${scope.name}/${givenName(host)}`,
    }),
  });
  const wayInto = (host: Host, hostKey?: string) => overSsh(ssh, routeOf(host, scope.ssh, hostKey));
  const probe = (host: Host, look: Look, deadline: Deadline) =>
    probeMachine(wayInto(host, look.hostKey), look, { timeout }, deadline);

  async function forEach<Item extends { target: Target }, Result>(
    items: Item[],
    notListed: Result,
    work: (host: Host, item: Item) => Result | Promise<Result>,
  ): Promise<ByTarget<Result>> {
    const results = items.map(async (item) => {
      const host = hosts.get(item.target.id);
      return [item.target.id, host ? await work(host, item) : notListed] as const;
    });
    return new Map(await Promise.all(results));
  }

  return {
    key: 'hosts',
    timing: { observe: timeout, act: timeout + 5 * SECOND },

    list(cursor) {
      const start = Number(cursor ?? 0);
      const end = start + PAGE_SIZE;
      return Promise.resolve({
        targets: ordered.slice(start, end).map(targetFor),
        ...(start === 0 && refused.length > 0 && { refused }),
        ...(end < ordered.length && { cursor: String(end) }),
      });
    },

    matches: (target) => hosts.has(target.id),

    members: (group) => Promise.resolve(groups.members(group).map(targetFor)),

    reread(targets) {
      const items = targets.map((target) => ({ target }));
      return forEach(items, { state: 'gone' }, (host): Reread => ({ state: 'present', target: targetFor(host) }));
    },

    readProtection(target, deadline, hostKey) {
      const host = hosts.get(target.id);
      return context.jumpHosts.protect(target, { route: host && routeOf(host, scope.ssh, hostKey), timeout }, deadline);
    },

    diagnose: (deadline) => diagnose(ordered, stopCommand, context, deadline),

    observe(looks, deadline) {
      return forEach<Look, Observation<MachineObservation>>(looks, UNLISTED, async (host, look) => ({
        ...(await probe(host, look, deadline)),
        stop,
      }));
    },

    assess: assessMachine,

    async act(order, deadline, saveProgress) {
      const called = new Set(calledSchema.parse(order.progress));
      const notListed: Outcome = { state: 'withdrawn', message: NOT_LISTED };
      const outcomes = await forEach(order.members, notListed, async (host, { life, hostKey }): Promise<Outcome> => {
        if (stopCommand === undefined) return { state: 'blocked', block: NO_STOP_COMMAND };
        const command = inAnyLogin(stopScript(stopCommand, life), timeout);
        const result = await ssh.run(routeOf(host, scope.ssh, hostKey), command, deadline);
        const outcome = stopOutcome(result);
        if (outcome.state === 'called') called.add(host.id);
        else if (hasBegun(result)) called.delete(host.id);
        return outcome;
      });
      await saveProgress([...called]);
      return outcomes;
    },

    confirm(order, deadline) {
      const called = new Set(calledSchema.parse(order.progress));
      const notListed: Confirmation = { state: 'cannot-tell', message: NOT_LISTED };
      return forEach(order.members, notListed, async (host, { target, life, hostKey }): Promise<Confirmation> => {
        const observation = await probe(host, { target, pair: false, patience: 1, hostKey }, deadline);
        return stopConfirmation(observation, { bootId: life, called: called.has(host.id) });
      });
    },

    ...errands(({ target, hostKey }) => {
      const host = hosts.get(target.id);
      return host ? wayInto(host, hostKey) : UNLISTED;
    }, scope.ssh),
  };
}
