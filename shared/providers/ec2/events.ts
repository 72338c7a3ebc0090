import { z } from 'zod';
import type { EventKind } from '../definition.ts';

const region = z.string().regex(/^[a-z]{2,4}(-[a-z]{1,20}){1,2}-\d{1,2}$/);
const id = z.string().regex(/^i-[0-9a-f]{8,32}$/);
const metric = z.object({ dimensions: z.object({ InstanceId: id.optional() }).optional() });
const metrics = z.array(z.object({ metricStat: z.object({ metric }).optional() })).default([]);

const hint = (region: string, instanceId?: string) => (instanceId ? [{ kind: 'instance', region, instanceId }] : []);

export const events: EventKind[] = [
  {
    rule: 'InstanceStates',
    pattern: { source: ['aws.ec2'], 'detail-type': ['EC2 Instance State-change Notification'] },
    hints: z
      .object({ region, detail: z.object({ 'instance-id': id }) })
      .transform((event) => hint(event.region, event.detail['instance-id'])),
  },
  {
    rule: 'InstanceAlarms',
    pattern: {
      source: ['aws.cloudwatch'],
      'detail-type': ['CloudWatch Alarm State Change'],
      detail: {
        configuration: { metrics: { metricStat: { metric: { dimensions: { InstanceId: [{ exists: true }] } } } } },
      },
    },
    hints: z
      .object({ region, detail: z.object({ configuration: z.object({ metrics }) }) })
      .transform(({ region, detail }) =>
        detail.configuration.metrics.flatMap(({ metricStat }) =>
          hint(region, metricStat?.metric.dimensions?.InstanceId),
        ),
      ),
  },
];
