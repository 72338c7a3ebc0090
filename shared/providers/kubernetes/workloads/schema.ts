import { z } from 'zod';
import { secret, SECRET } from '../../../config/shape.ts';
import { didYouMean, simplified } from '../../../config/suggest.ts';
import { webhook } from '../../../model/alert-settings.ts';
import { durationOrOff } from '../../../model/duration.ts';
import { oneOrMany, parsedText, text, textLike } from '../../../model/values.ts';
import { parseSelector } from '../selector.ts';
import { annotation, BUILT_IN, type Catalogue, catalogueOf, field, type Kind, KINDS, link } from './kinds.ts';

const KIND_NAMES = KINDS.map(({ kind }) => kind);

const kindName = parsedText<string>((typed) => {
  const known = KINDS.find(({ kind, resource }) => [simplified(kind), resource.plural].includes(simplified(typed)));
  const fix = didYouMean(typed, KIND_NAMES) || ` Write one of ${KIND_NAMES.join(', ')}, or add it to customKinds.`;
  return known ? { value: known.kind } : { problem: `is not a kind that lastcall knows.${fix}` };
}).meta({ title: 'kind' });

const customKind = z
  .strictObject({
    apiVersion: textLike(
      /^[a-z0-9][a-z0-9.-]*\/v[a-z0-9]+$/,
      'is not an API version. Write one such as example.com/v1.',
    ).describe("As in the object's manifest."),
    kind: textLike(/^[A-Z][A-Za-z0-9]*$/, "is not a kind. Write it as in the object's manifest.").describe(
      "As in the object's manifest.",
    ),
    plural: textLike(/^[a-z][a-z0-9]*$/, 'is not a plural. Write the NAME that kubectl api-resources shows.')
      .optional()
      .describe('As `kubectl api-resources` shows it. By default the kind in lower case, with an s.'),
    field: textLike(/^spec(\.[\w-]+)+$/, 'is not a field of the spec. Write one such as spec.suspend.')
      .optional()
      .describe('The field that pauses it, such as `spec.suspend`.'),
    annotation: textLike(/^([a-z0-9.-]+\/)?[A-Za-z0-9][\w.-]*$/, "is not an annotation's key.")
      .optional()
      .describe('Or the annotation that does.'),
    value: z
      .union([z.boolean(), z.number(), z.string()])
      .describe('What a pause sets that to. `{now}` stands for the time. A wake puts back what was there.'),
  })
  .superRefine((kind, issues) => {
    if ((kind.field === undefined) !== (kind.annotation === undefined)) return;
    issues.addIssue({ code: 'custom', message: 'it needs one way to pause. Give either field or annotation.' });
  });

export const workloadsSchema = z
  .strictObject({
    selector: parsedText(parseSelector)
      .meta({ title: 'label selector' })
      .optional()
      .describe(
        "Which pods' owners are watched; by default, those that ask for a GPU. An owner is judged by all its pods, selected or not. Dask's pods are left to a `dask` scope, unless this names one of their `dask.org/` labels.",
      ),
    kinds: oneOrMany(kindName)
      .optional()
      .describe(`The kinds that may be paused. Fewer kinds need fewer rights. By default ${KIND_NAMES.join(', ')}.`),
    customKinds: z
      .array(customKind)
      .default([])
      .describe(
        'Further kinds. Each must own its pods directly, or through a Deployment, StatefulSet, Job or one of `kinds`.',
      ),
    prometheus: webhook
      .meta(SECRET)
      .optional()
      .describe(
        "Judge by this Prometheus and not through `pods/exec`: its URL, which may hold a login, or `ssm:/name`. It needs dcgm-exporter's and cAdvisor's series, scraped at least each minute.",
      ),
    prometheusToken: secret.optional().describe('A bearer token for it, or `ssm:/name`.'),
    activity: text
      .optional()
      .describe(
        'PromQL that is above 0 while something is used and 0 otherwise, with the label `pod` or `workload`, and `namespace` if the scope has several, as in `sum by (namespace, pod) (increase(http_requests_total[5m]))`. It is worked out for every 15 seconds. The request counters of vLLM, TGI and Triton need none.',
      ),
    nodeHourlyCost: z
      .record(text, z.number().min(0))
      .default({})
      .describe(
        "US dollars an hour for a whole node, by its `node.kubernetes.io/instance-type`. A workload costs its share of its nodes' GPUs. A node's `lastcall/hourly-cost` comes first, and on-demand EKS nodes need neither.",
      ),
    emptyNodeAfter: durationOrOff
      .prefault('30m')
      .describe(
        "How long a GPU node may go without a pod that asks for a GPU before it raises an alert. It takes a listing of every namespace's pods, which `off` spares. `lastcall/protect` on a node leaves it out.",
      ),
  })
  .superRefine((config, issues) => {
    for (const key of ['activity', 'prometheusToken'] as const) {
      // Said of the block, since a complaint about a key quotes its value.
      const message = `its ${key} applies only to prometheus. Add prometheus, or remove it.`;
      if (config[key] !== undefined && !config.prometheus) issues.addIssue({ code: 'custom', message });
    }
  });

export type WorkloadsConfig = z.infer<typeof workloadsSchema>;

export function catalogueFor({ kinds = KIND_NAMES, customKinds }: WorkloadsConfig): Catalogue {
  const known = KINDS.filter(({ kind }) => kinds.includes(kind));
  const through = [...BUILT_IN, ...known];
  const custom = customKinds.map((own): Kind => {
    const pause = own.field ? field(own.field, own.value) : annotation(own.annotation ?? '', String(own.value));
    return { ...link(own.apiVersion, own.kind, own.plural), pause, through };
  });
  return catalogueOf([...known, ...custom]);
}
