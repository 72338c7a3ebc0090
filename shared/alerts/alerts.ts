import type { AlertSettings } from '../model/alert-settings.ts';
import type { Alert, AlertKind, Alerts, Delivery } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import type { Log } from '../model/log.ts';
import type { Finding } from '../model/provider.ts';
import type { Secrets } from '../model/secrets.ts';
import { SECOND } from '../model/time.ts';
import { type Dispatch, dispatch } from './dispatch.ts';
import { toEvent } from './event.ts';
import { gathering } from './gather.ts';
import { headline } from './message.ts';
import { type Route, routesOf, shareOf } from './routes.ts';
import { LONGEST_SINK_CALL } from './sink.ts';

const LONGEST_SEND = 30 * SECOND;
const ROUTINE: AlertKind[] = ['acted', 'confirmed', 'digest'];

export type OpenAlerts = Alerts & { close(): void };

export function createAlerts(settings: AlertSettings, { log, secrets }: { log: Log; secrets: Secrets }): OpenAlerts {
  const routes = routesOf(settings, secrets);
  const gather = gathering((merged, deadline) => dispatch(merged, routes, deadline));

  return {
    async send(alert, deadline) {
      log[ROUTINE.includes(alert.kind) ? 'info' : 'warn'](headline(alert), { event: toEvent(alert) });
      const ownRoutes = routes.filter((route) => shareOf(alert, route));
      if (ownRoutes.length === 0) return { delivered: true, undelivered: [], errors: [] };

      // The caller keeps half of its time for what follows the alert.
      const limit = deadline.atMost(Math.min(LONGEST_SEND, deadline.remaining / 2));
      let progress: Dispatch | undefined;
      await limit
        .run('the alert', async () => {
          progress = await gather(alert, limit);
          await progress.settled;
        })
        .catch(() => undefined);

      const delivery = deliveryOf(alert, ownRoutes, progress);
      if (delivery.errors.length > 0)
        log.error('an alert sink failed', { kind: alert.kind, scope: alert.scope, errors: delivery.errors });
      return delivery;
    },

    async diagnose(deadline) {
      const findings = await Promise.all(routes.map((route) => check(route, deadline.atMost(LONGEST_SINK_CALL))));
      return routes.some(({ owners }) => !owners) ? findings : [...findings, onlyTheLog(routes)];
    },

    close() {
      for (const { sink } of routes) sink.close?.();
    },
  };
}

function deliveryOf(alert: Alert, routes: Route[], progress: Dispatch | undefined): Delivery {
  // A target that no route takes has the log for its sink.
  const routed = routes.flatMap((route) => shareOf(alert, route)?.targets ?? []);
  const failed = routes.filter((route) => !progress?.accepted.has(route));
  const undelivered = [...new Set(routed.map(({ id }) => id))].filter((id) => !progress?.reached.has(id));
  return {
    delivered: routed.length > 0 ? undelivered.length === 0 : failed.length < routes.length,
    undelivered,
    errors: failed.map((route) => `${route.name}: ${progress?.errors.get(route) ?? 'it did not answer in time.'}`),
  };
}

async function check({ name, sink }: Route, deadline: Deadline): Promise<Finding> {
  try {
    return { check: name, state: 'ok', message: await deadline.run('the check', () => sink.check(deadline)) };
  } catch (error) {
    const [message = '', ...advice] = messageOf(error).split(/(?<=\.) (?=[A-Z])/);
    const fix = advice.join(' ') || `Check ${name}, the AWS credentials and their permissions, and the network path.`;
    return { check: name, state: 'failed', message, fix };
  }
}

function onlyTheLog(routes: Route[]): Finding {
  const whose = routes.length > 0 ? 'for targets of no listed owner ' : '';
  return {
    check: 'alerts',
    state: 'warning',
    message: `warnings ${whose}go only to the log, and count as delivered there`,
    fix: 'Set alerts.webhook, alerts.topic or alerts.bus.',
  };
}
