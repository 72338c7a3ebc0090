import { createHash } from 'node:crypto';
import type { AlertSettings, OwnerSinks } from '../model/alert-settings.ts';
import type { Alert } from '../model/alert.ts';
import { groupBy } from '../model/collections.ts';
import type { Secrets } from '../model/secrets.ts';
import { eventBridgeSink, snsSink } from './aws-sinks.ts';
import type { Sink } from './sink.ts';
import { webhookSink } from './webhook.ts';

export interface Route {
  /** Its key in the config, which unlike a URL is safe to show. */
  name: string;
  /** Stands for its address in the store. */
  id: string;
  sink: Sink;
  /** Absent, it gets every alert. */
  owners?: RegExp[];
}

/** One route for each distinct sink, however many keys name it. */
export function routesOf(settings: AlertSettings, secrets: Secrets): Route[] {
  const sinksOf = (key: string, { webhook, topic, bus }: OwnerSinks & { bus?: string }, owner?: string) => [
    ...(webhook ? [{ name: `${key}.webhook`, address: webhook, owner, sink: webhookSink(webhook, secrets) }] : []),
    ...(topic ? [{ name: `${key}.topic`, address: topic, owner, sink: snsSink(topic) }] : []),
    ...(bus ? [{ name: `${key}.bus`, address: bus, owner, sink: eventBridgeSink(bus) }] : []),
  ];
  const all = [
    ...sinksOf('alerts', settings),
    ...Object.entries(settings.owners ?? {}).flatMap(([owner, sinks]) =>
      sinksOf(`alerts.owners.${owner}`, sinks, owner),
    ),
  ];
  return [...groupBy(all, ({ address }) => address).values()].map((uses) => {
    const [{ name, address, sink, owner }] = uses;
    const id = createHash('sha256').update(address).digest('hex').slice(0, 8);
    if (owner === undefined) return { name, id, sink };
    return { name, id, sink, owners: uses.flatMap((use) => use.owner ?? []).map(ownerPattern) };
  });
}

function ownerPattern(written: string): RegExp {
  const literal = written.replace(/[\\^$.+()[\]{}|]/g, '\\$&');
  return new RegExp(`^${literal.replaceAll('?', '.').replace(/\*+/g, '.*')}$`, 'isu');
}

/** An owner gets their own targets, and nothing that speaks of the rest of the fleet. */
export function shareOf(alert: Alert, { owners }: Route): Alert | undefined {
  if (!owners) return alert;
  const targets = alert.targets.filter(({ owner }) => owner && owners.some((pattern) => pattern.test(owner)));
  return targets.length > 0 ? { ...alert, targets, omitted: 0, details: [] } : undefined;
}
