// From a workload's series to the few facts that a verdict needs. They travel in the target, so a check asks nobody.
import { z } from 'zod';
import { above, amount } from '../../../machines/signals.ts';
import { entryIn } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import { type AssessContext, type Assessment, Reading } from '../../../model/observation.ts';
import type { BusyThresholds } from '../../../model/policy.ts';
import { formatInstant, Instant, MINUTE, SECOND } from '../../../model/time.ts';
import type { Series, Steps } from '../../../transport/prometheus.ts';
import type { WorkloadPod } from './pods.ts';
import type { WorkloadScope } from './scope.ts';
import {
  ACTIVITY,
  CPU,
  GPU,
  labelIn,
  NETWORK,
  type Pace,
  paceOf,
  type PodName,
  readSeries,
  REQUESTS,
  type SeriesOf,
  type Signal,
  SIGNALS,
} from './series.ts';

const Sighting = z.object({
  at: Instant,
  signal: z.string(),
  pod: z.string(),
  value: z.number().optional(),
  /** For one that is unread although its series was there. */
  doubt: z.enum(['new', 'shared']).optional(),
});
type Sighting = z.infer<typeof Sighting>;

export const Usage = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('usage'),
    from: Instant,
    to: Instant,
    /** For each signal, the last step at which a pod was above its threshold, and the last at which one was unread. */
    used: z.array(Sighting),
    unread: z.array(Sighting),
    /** The highest of any pod, in the last steps. */
    readings: z.array(Reading),
    /** A pod whose requests nothing counts. */
    uncounted: z.string().optional(),
  }),
  z.object({ kind: z.literal('none'), cause: z.string(), message: z.string() }),
]);
export type Usage = z.infer<typeof Usage>;
export type MeasuredUsage = Extract<Usage, { kind: 'usage' }>;

interface Workload extends PodName {
  pods: WorkloadPod[];
}

/**
 * A counter becomes its growth a second, over about a minute since a scrape adds it all at once. Where it began or went
 * back, what came before is lost, so that is unread too.
 */
function levelsOf({ counter }: Signal, { values }: Series, pace: Pace): { levels: Float64Array; lost: number[] } {
  if (!counter) return { levels: values, lost: [] };
  const stretch = Math.min(MINUTE, pace.recall) / pace.step;
  const lost: number[] = [];
  let earlier: { step: number; value: number }[] = [];
  const levels = values.map((value, step) => {
    if (Number.isNaN(value)) return NaN;
    const last = earlier.at(-1);
    if (!last || value < last.value) {
      lost.push(step);
      earlier = last ? [{ step: last.step, value: 0 }] : [];
    }
    const base = earlier.findLast((each) => step - each.step >= stretch) ?? earlier[0];
    earlier.push({ step, value });
    return base ? (value - base.value) / counter.per / (((step - base.step) * pace.step) / SECOND) : 0;
  });
  return { levels, lost };
}

/** One pod's value at each step, and whether fewer than `needed` of its parts were read then. */
function merged(signal: Signal, series: Series[], needed: number, length: number, pace: Pace) {
  const values = new Float64Array(length).fill(NaN);
  const parts = new Map<string, Uint8Array>();
  const isLost = new Set<number>();
  for (const each of series) {
    const part = signal.parts.map((label) => each.labels[label]).join();
    const isRead = entryIn(parts, part, () => new Uint8Array(length));
    const { levels, lost } = levelsOf(signal, each, pace);
    for (const step of lost) isLost.add(step);
    levels.forEach((level, step) => {
      if (Number.isNaN(level)) return;
      const sofar = values[step] || 0;
      values[step] = signal.merge === 'sum' ? sofar + level : Math.max(sofar, level);
      isRead[step] = 1;
    });
  }
  const isUnread = (step: number) =>
    needed > 0 && (isLost.has(step) || [...parts.values()].filter((isRead) => isRead[step]).length < needed);
  return { values, isUnread, isLost };
}

const containerOf = (series: Series) => labelIn(series, 'container') ?? '';

function seriesOfPod(seriesOf: SeriesOf, signal: Signal, workload: Workload, { name, containers }: WorkloadPod) {
  const own = seriesOf(signal, 'pod', { namespace: workload.namespace, name });
  if (signal !== CPU) return [...own, ...seriesOf(signal, 'workload', workload)];
  // Under Docker or a sandbox, cAdvisor has only the sum for the pod.
  const whole = own.filter((series) => containerOf(series) === '');
  const isApart = containers.every((container) => own.some((series) => containerOf(series) === container));
  return isApart || whole.length === 0 ? own.filter((series) => containers.includes(containerOf(series))) : whole;
}

function usageOf(
  { config, context }: WorkloadScope,
  workload: Workload,
  seriesOf: SeriesOf,
  { from, to }: Steps,
): MeasuredUsage {
  const pace = paceOf(context.scope);
  const length = (to - from) / pace.step + 1;
  // The last step is not over yet: it can show use, but nothing is missing from it.
  const lastWhole = length - 2;
  const pods = workload.pods.filter(({ state }) => state === 'running');
  const seriesFor = (signal: Signal, pod: WorkloadPod) => seriesOfPod(seriesOf, signal, workload, pod);
  const has = (signal: Signal, pod: WorkloadPod) => seriesFor(signal, pod).length > 0;

  /** How many series it must have at each step. */
  function needed(signal: Signal, pod: WorkloadPod): number {
    if (signal === GPU) return pod.gpus || Number(has(GPU, pod));
    if (signal === CPU) return seriesFor(CPU, pod).every(containerOf) ? pod.containers.length : 1;
    if (signal === REQUESTS) return Number(has(REQUESTS, pod));
    if (signal === ACTIVITY)
      return Number(config.activity !== undefined && (has(ACTIVITY, pod) || !has(REQUESTS, pod)));
    return Number(signal === NETWORK);
  }

  const uncounted = pods.find((pod) => !has(REQUESTS, pod) && !has(ACTIVITY, pod))?.name;
  const usage: MeasuredUsage = {
    kind: 'usage',
    from,
    to: to - pace.step,
    used: [],
    unread: [],
    readings: [],
    uncounted,
  };
  for (const signal of SIGNALS) {
    const { name, unit, threshold } = signal;
    const busyAbove = threshold ? context.scope.policy.busyAbove[threshold] : 0;
    const all = pods.map((pod) => ({
      pod: pod.name,
      // Its node's traffic can show that it is quiet, never that it is busy.
      isShared: signal === NETWORK && pod.hostNetwork === true,
      ...merged(signal, seriesFor(signal, pod), needed(signal, pod), length, pace),
    }));
    type Merged = (typeof all)[number];
    const isAbove = ({ values }: Merged, step: number) => (values[step] ?? 0) > busyAbove;
    /** The last step at which this is true of a pod. */
    const latest = (isSo: (pod: Merged, step: number) => boolean): Sighting[] => {
      for (let step = length - 1; step >= 0; step--) {
        const found = all.find((pod) => isSo(pod, step));
        if (!found) continue;
        const value = Number.isFinite(found.values[step]) ? found.values[step] : undefined;
        const doubt = found.isShared && isAbove(found, step) ? 'shared' : found.isLost.has(step) ? 'new' : undefined;
        return [{ at: from + step * pace.step, signal: name, pod: found.pod, value, doubt }];
      }
      return [];
    };
    usage.used.push(...latest((pod, step) => !pod.isShared && isAbove(pod, step)));
    usage.unread.push(
      ...latest((pod, step) => (pod.isShared && isAbove(pod, step)) || (step <= lastWhole && pod.isUnread(step))),
    );
    const recent = all.flatMap(({ values }) => [...values.slice(lastWhole - 1)]).filter(Number.isFinite);
    if (threshold && recent.length > 0)
      usage.readings.push({ signal: name, value: amount(Math.max(...recent)), busyAbove, unit });
  }
  return usage;
}

export async function readUsage(
  scope: WorkloadScope,
  workloads: Workload[],
  deadline: Deadline,
): Promise<MeasuredUsage[]> {
  const { span, step } = paceOf(scope.context.scope);
  // On whole steps, to which a caching front end would move them anyway.
  const to = (Math.floor(scope.context.clock.now() / step) + 1) * step;
  const steps = { from: to - Math.ceil(span / step + 2) * step, to, step };
  const pods = workloads.flatMap(({ namespace, pods: own }) => own.map(({ name }) => ({ namespace, name })));
  const seriesOf = await readSeries(scope, pods, steps, deadline);
  return workloads.map((workload) => usageOf(scope, workload, seriesOf, steps));
}

/** `87%`, `0.2 cores` */
const spaced = (unit: string) => (unit === '%' ? unit : ` ${unit}`);

function useText({ at, signal, pod, value = Infinity }: Sighting, thresholds: BusyThresholds): string {
  const { unit = '', threshold } = SIGNALS.find(({ name }) => name === signal) ?? {};
  const what = threshold ? above(value, thresholds[threshold], spaced(unit)) : 'showed use';
  return `in its pod ${pod}: ${signal} ${what}, by ${formatInstant(at)}`;
}

function unreadText({ at, signal, pod, doubt }: Sighting): string {
  const { needs = signal } = SIGNALS.find(({ name }) => name === signal) ?? {};
  const why = {
    missing: `Prometheus had no fresh sample of ${needs}`,
    new: `${needs} was new or had been reset, and needs a further sample`,
    shared: "its node's network, which it shares, was busy",
  };
  return `in its pod ${pod}: at ${formatInstant(at)}, ${why[doubt ?? 'missing']}`;
}

/** Metrics cannot see what is running, so only a count of requests makes a workload `idle`. */
export function assessUsage(usage: MeasuredUsage, { recall }: Pace, { previous, policy }: AssessContext): Assessment {
  const { from, to, readings, uncounted } = usage;
  const lastLook = Math.min(previous?.marks?.['readThrough'] ?? -Infinity, to);
  // A sample may have reached Prometheus after the last look, dated as far back as that look allowed for.
  const continues = lastLook - recall >= from;
  // Without a last look, use counts for about an interval back. The window starts now, so earlier gaps do not.
  const used = usage.used.filter(({ at }) => at > (continues ? lastLook - recall : from + ((to - from) * 2) / 3));
  const unread = usage.unread.filter(({ at }) => at >= to || (continues && at > lastLook));
  const seen = { readings, evidence: { marks: { readThrough: to } }, restart: !continues || undefined };
  if (used.length > 0) {
    const reasons = used.map((each) => useText(each, policy.busyAbove));
    return { ...seen, contact: 'answered', verdict: 'busy', reasons };
  }
  if (unread[0]) {
    const cause = unread[0].doubt === 'shared' ? 'network unread' : `no series for ${unread[0].signal}`;
    return { ...seen, verdict: 'unknown', cause, reasons: unread.map(unreadText) };
  }
  const levels = readings.map(({ signal, value, unit }) => `${signal} ${value}${spaced(unit)}`).join(', ');
  if (uncounted === undefined) {
    return { ...seen, contact: 'answered', verdict: 'idle', reasons: [`no request or other use, ${levels}`] };
  }
  const doubt = `metrics cannot see what runs in its pod ${uncounted}, and neither a request counter nor workloads.activity covers it`;
  return { ...seen, contact: 'answered', verdict: 'quiet', reasons: [doubt, levels] };
}
