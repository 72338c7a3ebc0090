// `doctor` for workloads: the rights, the kinds, and whether Prometheus has what they are judged by.
import { uniqueBy } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import type { Finding } from '../../../model/provider.ts';
import { counted } from '../../../model/text.ts';
import { describeRequest, pathOf, type Resource } from '../../../transport/kubernetes/resources.ts';
import { failed } from '../common.ts';
import { checkNeeds } from '../doctor.ts';
import { workloadOf } from './detail.ts';
import { KINDS } from './kinds.ts';
import { listNamespace } from './listing.ts';
import { workloadNeeds } from './rights.ts';
import type { WorkloadScope } from './scope.ts';
import { ACTIVITY, CPU, GPU, NETWORK, REQUESTS } from './series.ts';
import { readUsage } from './usage.ts';

const CADVISOR = "Have Prometheus scrape each kubelet's /metrics/cadvisor at least once a minute, and keep";

const FIXES = new Map([
  [
    GPU,
    'Run dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true, scraped at least once a minute. It must give DCGM_FI_DEV_GPU_UTIL, or under MIG DCGM_FI_PROF_GR_ENGINE_ACTIVE. For other accelerators, remove workloads.prometheus.',
  ],
  [CPU, `${CADVISOR} container_cpu_usage_seconds_total.`],
  [NETWORK, `${CADVISOR} container_network_receive_bytes_total and container_network_transmit_bytes_total.`],
  [REQUESTS, 'Check that Prometheus still scrapes the pod, at least once a minute.'],
  [ACTIVITY, 'Make workloads.activity give 0 for what is unused, in place of no series.'],
]);

async function checkSeries(scope: WorkloadScope, deadline: Deadline): Promise<Finding[]> {
  if (scope.config.prometheus === undefined) return [];
  const check = 'Prometheus';
  try {
    const pages = await Promise.all(scope.client.namespaces.map((each) => listNamespace(scope, each, deadline)));
    const workloads = pages.flatMap(({ targets }) => targets.map((each) => ({ ...workloadOf(each), name: each.name })));
    const usages = await readUsage(scope, workloads, deadline);
    const warning = (name: string, pods: string[], problem: string, fix: string): Finding[] => {
      const message = `${pods.length} of ${counted(usages.length, 'workload')}, such as that of the pod ${pods[0] ?? ''}, ${problem}`;
      return pods.length > 0 ? [{ check: name, state: 'warning', message, fix }] : [];
    };
    const unread = usages.flatMap(({ unread: all, to }) => all.filter(({ at, doubt }) => at >= to && !doubt));
    return [
      { check, state: 'ok', message: `it answers for ${counted(usages.length, 'workload')}` },
      ...[...FIXES].flatMap(([{ name }, fix]) => {
        const pods = unread.flatMap(({ signal, pod }) => (signal === name ? pod : []));
        return warning(`series for ${name}`, pods, 'lack a fresh one, and so are unknown', fix);
      }),
      ...warning(
        'request counters',
        usages.flatMap(({ uncounted }) => uncounted ?? []),
        'have none, and so are never idle',
        "Have Prometheus scrape vLLM's, TGI's or Triton's metrics, or set workloads.activity.",
      ),
    ];
  } catch (error) {
    return [{ check, ...failed(error) }];
  }
}

const keyOf = ({ resource }: { resource: Resource }) => pathOf({ resource });

/** A kind that is not installed needs no right. */
export async function diagnose(scope: WorkloadScope, deadline: Deadline): Promise<Finding[]> {
  const { client, config, context, kinds } = scope;
  const needs = workloadNeeds(config, context.scope, client.namespaces);
  const refs = needs.map(({ ref }) => ref);
  const absent = new Set<string>();
  try {
    for (const { resource } of uniqueBy(refs, keyOf)) {
      if (resource.group && !(await client.serves(resource, deadline))) absent.add(keyOf({ resource }));
    }
  } catch (error) {
    const fix = "Check the scope's context, eks or server block.";
    return [{ check: 'Kubernetes credentials', ...failed(error), fix }];
  }

  const present = [...kinds.values()].filter((kind) => !absent.has(keyOf(kind)));
  const askedFor = [...kinds.values()].filter((kind) => config.kinds !== undefined || !KINDS.includes(kind));
  const ofKinds: Finding[] = [
    {
      check: 'workload kinds',
      state: 'ok',
      message: `the cluster has ${present.map(({ kind }) => kind).join(', ') || 'none'}`,
    },
    ...askedFor
      .filter((kind) => !present.includes(kind))
      .map(({ kind, resource: { group, version, plural } }): Finding => ({
        check: `workload kind ${kind}`,
        state: 'warning',
        message: `the cluster serves no ${plural} in ${group}/${version}`,
        fix: 'Install its CRD, or correct it in workloads.kinds or customKinds. kubectl api-resources lists what there is.',
      })),
  ];
  const needed = needs.filter(({ ref }) => !absent.has(keyOf(ref)));
  const findings = await checkNeeds(client, needed, () => checkSeries(scope, deadline), deadline);
  const rights = new Set(needed.map(({ verb, ref }) => describeRequest(verb, ref)));
  const rest = findings.filter(({ check, state }) => state !== 'ok' || !rights.has(check));
  const allowed = `${findings.length - rest.length} of ${counted(needed.length, 'right')} allowed`;
  return [...rest, { check: 'RBAC', state: 'ok', message: allowed }, ...ofKinds];
}
