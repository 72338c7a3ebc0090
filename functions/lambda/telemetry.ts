import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import type { Alert, AlertKind } from '../../shared/model/alert.ts';
import type { Log, LogFields } from '../../shared/model/log.ts';
import { METRIC_NAMESPACE, type MetricName } from './metric-names.ts';

export const logger = new Logger();
const metrics = new Metrics({ namespace: METRIC_NAMESPACE });

const totals = new Map<MetricName, number>();

export function count(name: MetricName, amount = 1): void {
  totals.set(name, (totals.get(name) ?? 0) + amount);
}

/** One embedded-metrics line for the whole invocation. */
export function publishCounts(): void {
  for (const [name, total] of totals) metrics.addMetric(name, MetricUnit.Count, total);
  if (totals.size > 0) metrics.publishStoredMetrics();
  totals.clear();
}

const STEP_METRICS: Partial<Record<AlertKind, MetricName>> = {
  warned: 'TargetsWarned',
  acted: 'TargetsActedOn',
  confirmed: 'TargetsConfirmed',
};

export function countSteps({ kind, targets }: Alert): void {
  const metric = STEP_METRICS[kind];
  if (metric) count(metric, targets.length);
}

const write = (level: keyof Log) => (message: string, fields?: LogFields) => logger[level](message, { ...fields });

export const log: Log = { info: write('info'), warn: write('warn'), error: write('error') };
