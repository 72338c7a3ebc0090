import type { AlertSettings } from '../model/alert-settings.ts';
import { type Alert, type AlertKind, type Alerts, recentFailures, SINKS_KEY } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import { linkKey, type LinkSettings } from '../model/link.ts';
import type { Log } from '../model/log.ts';
import type { Finding } from '../model/provider.ts';
import type { Records, SinkFailure } from '../model/records.ts';
import type { Secrets } from '../model/secrets.ts';
import type { Store } from '../model/store.ts';
import { formatInstant, SECOND } from '../model/time.ts';
import { type Dispatch, dispatch, gathering } from './dispatch.ts';
import { toEvent } from './event.ts';
import { headline } from './message.ts';
import { type Route, routesOf, shareOf } from './routes.ts';
import { type Health, LONGEST_SINK_CALL, SinkError } from './sink.ts';

const LONGEST_SEND = 30 * SECOND;
const NOTE_TIME = 5 * SECOND;
const ROUTINE: AlertKind[] = ['acted', 'confirmed', 'digest', 'withdrawn', 'paused', 'resumed'];

export const levelOf = ({ kind }: Alert) => (ROUTINE.includes(kind) ? 'info' : 'warn');

type OpenAlerts = Alerts & { close(): void };

interface Surroundings {
  log: Log;
  secrets: Secrets;
  links?: LinkSettings;
  /** Where failing sinks are noted, since the process that meets one is seldom the one that tells of it. */
  store?: () => Promise<Store>;
  /** Takes the place of each alert's log line. */
  show?: (alert: Alert) => void;
}

export function createAlerts(settings: AlertSettings, { log, secrets, links, store, show }: Surroundings): OpenAlerts {
  const routes = routesOf(settings, secrets);
  const gather = gathering((merged, deadline) => dispatch(merged, routes, deadline));

  /** Only sinks get these. An alert is worth more than its links, so it goes out without them if it must. */
  async function withLinks(alert: Alert, deadline: Deadline): Promise<Alert> {
    if (!links || !alert.targets.some(({ told }) => told)) return alert;
    try {
      const key = await linkKey(links, secrets, deadline.atMost(deadline.remaining / 4));
      const targets = alert.targets.map((target) => {
        const { id, told, actAt: from = alert.at } = target;
        return told ? { ...target, link: key.urlOf({ ...told, id, from, expiresAt: from + links.validFor }) } : target;
      });
      return { ...alert, targets };
    } catch (error) {
      log.error(`an alert goes out without links: ${messageOf(error)}`);
      return alert;
    }
  }

  async function note(tried: Route[], errors: Map<Route, string>, deadline: Deadline): Promise<void> {
    const now = deadline.clock.now();
    const change = (record: Records['sinks'] | undefined) => {
      const failing = recentFailures(record, now);
      if (errors.size === 0 && !tried.some(({ id }) => failing.has(id))) return undefined;
      for (const route of tried) {
        const { id, name } = route;
        const message = errors.get(route);
        if (message === undefined) failing.delete(id);
        else failing.set(id, { name, since: failing.get(id)?.since ?? now, at: now, message });
      }
      return { failing: Object.fromEntries(failing) };
    };
    try {
      await (await store?.())?.update('sinks', SINKS_KEY, change, deadline);
    } catch (error) {
      log.warn(`the state of the alert sinks was not stored: ${messageOf(error)}`);
    }
  }

  async function notedFailures(deadline: Deadline): Promise<Map<string, SinkFailure>> {
    const records = await (await store?.())?.records('sinks', [SINKS_KEY], deadline);
    return recentFailures(records?.get(SINKS_KEY), deadline.clock.now());
  }

  return {
    async send(alert, deadline) {
      if (show) show(alert);
      else log[levelOf(alert)](headline(alert), { event: toEvent(alert) });
      const ownRoutes = routes.filter((route) => shareOf(alert, route));
      if (ownRoutes.length === 0) return { delivered: true, undelivered: [], errors: [] };

      // The caller keeps half of its time for what follows the alert.
      const limit = deadline.atMost(Math.min(LONGEST_SEND, deadline.remaining / 2));
      let progress: Dispatch | undefined;
      await limit
        .run('the alert', async () => {
          progress = await gather(await withLinks(alert, limit), limit);
          await progress.settled;
        })
        .catch(() => undefined);

      const failed = ownRoutes.filter((route) => !progress?.accepted.has(route));
      const causes = new Map(
        failed.map((route) => [route, progress?.errors.get(route) ?? 'it did not answer in time.']),
      );
      const errors = [...causes].map(([{ name }, cause]) => `${name}: ${cause}`);
      if (errors.length > 0) log.error('an alert sink failed', { kind: alert.kind, scope: alert.scope, errors });

      // A target that no route takes has the log for its sink.
      const routed = new Set(ownRoutes.flatMap((route) => shareOf(alert, route)?.targets ?? []).map(({ id }) => id));
      const undelivered = [...routed].filter((id) => !progress?.reached.has(id));
      const delivered = routed.size > 0 ? undelivered.length === 0 : failed.length < ownRoutes.length;
      if (progress) await note(ownRoutes, causes, deadline.atMost(Math.min(NOTE_TIME, deadline.remaining / 4)));
      return { delivered, undelivered, errors };
    },

    async diagnose(deadline, { sendTest = false } = {}) {
      const by = deadline.atMost(LONGEST_SINK_CALL);
      // The store's own finding tells of a failure to read it.
      const noted = sendTest ? undefined : notedFailures(by).catch(() => undefined);
      const findings = await Promise.all(
        routes.map(async (route) => {
          const live = await findingOf(route, by, sendTest ? postTest : ({ sink }) => sink.check(by));
          const last = (await noted)?.get(route.id);
          return last && live.state !== 'failed' ? pastFailure(last) : live;
        }),
      );
      return routes.some(({ takes }) => !takes) ? findings : [...findings, onlyTheLog(routes)];
    },

    close() {
      for (const { sink } of routes) sink.close?.();
    },
  };
}

async function postTest({ sink }: Route, deadline: Deadline): Promise<Health> {
  const summary = 'This is a test message from "lastcall doctor". Nothing needs doing.';
  const outlet = await sink.open(deadline);
  await outlet.post({ kind: 'review', cause: 'test', summary, at: deadline.clock.now(), targets: [] });
  return { state: 'ok', message: 'it accepted a test message' };
}

async function findingOf(
  route: Route,
  deadline: Deadline,
  check: (route: Route, deadline: Deadline) => Promise<Health>,
): Promise<Finding> {
  const { name } = route;
  try {
    return { check: name, ...(await deadline.run('the check', () => check(route, deadline))) };
  } catch (error) {
    const { problem, fix } = error instanceof SinkError ? error : new SinkError(messageOf(error));
    const usualFix = `Check ${name}, the AWS credentials and their permissions, and the network path.`;
    return { check: name, state: 'failed', message: problem, fix: fix ?? usualFix };
  }
}

function pastFailure({ name, at, message }: SinkFailure): Finding {
  return {
    check: name,
    state: 'failed',
    message: `it did not take its last alert, at ${formatInstant(at)}: ${message}`,
    fix: 'Mend it, and try it with "lastcall doctor --send-test". This finding goes once it has taken an alert.',
  };
}

function onlyTheLog(routes: Route[]): Finding {
  const whose = routes.length > 0 ? 'for targets of no listed owner or team ' : '';
  return {
    check: 'alerts',
    state: 'warning',
    message: `warnings ${whose}go only to the log, and count as delivered there`,
    fix: 'Set alerts.webhook, alerts.topic or alerts.bus.',
  };
}
