import { createHash } from 'node:crypto';
import { type AlertSettings, sinkBlocksOf } from '../model/alert-settings.ts';
import type { Alert, AlertTarget } from '../model/alert.ts';
import { groupBy } from '../model/collections.ts';
import type { Secrets } from '../model/secrets.ts';
import { fitsWildcards } from '../model/text.ts';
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
  takes?: (target: AlertTarget) => boolean;
}

/** One route for each distinct sink, however many keys name it. */
export function routesOf(settings: AlertSettings, secrets: Secrets): Route[] {
  const all = sinkBlocksOf(settings).flatMap(({ key, only, webhook, topic, bus }) => [
    ...(webhook ? [{ name: `${key}.webhook`, address: webhook, only, sink: webhookSink(webhook, secrets) }] : []),
    ...(topic ? [{ name: `${key}.topic`, address: topic, only, sink: snsSink(topic) }] : []),
    ...(bus ? [{ name: `${key}.bus`, address: bus, only, sink: eventBridgeSink(bus) }] : []),
  ]);
  return [...groupBy(all, ({ address }) => address).values()].map((uses) => {
    const [{ name, address, sink, only }] = uses;
    const id = createHash('sha256').update(address).digest('hex').slice(0, 8);
    if (!only) return { name, id, sink };
    const patterns = uses.flatMap((use) => use.only ?? []);
    const takes = (target: AlertTarget) =>
      patterns.some(
        ({ field, pattern }) => target[field] && fitsWildcards(pattern.toLowerCase(), target[field].toLowerCase()),
      );
    return { name, id, sink, takes };
  });
}

/** An owner or a team gets their own targets, and nothing that speaks of the rest of the fleet. */
export function shareOf(alert: Alert, { takes }: Route): Alert | undefined {
  if (!takes) return alert;
  const targets = alert.targets.filter(takes);
  return targets.length > 0 ? { ...alert, targets, omitted: 0, details: [] } : undefined;
}
