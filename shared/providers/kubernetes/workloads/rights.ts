// The least that a scope needs of RBAC. `lastcall rbac` grants exactly this, and `doctor` checks it.
import { uniqueBy } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import type { Finding } from '../../../model/provider.ts';
import { counted } from '../../../model/text.ts';
import { describeRequest, EVENTS, pathOf, PODS, type Resource } from '../../../transport/kubernetes/resources.ts';
import type { Need } from '../../../transport/kubernetes/roles.ts';
import type { ScopeSettings } from '../../definition.ts';
import { failed } from '../common.ts';
import { checkNeeds, namespaceNeeds } from '../doctor.ts';
import { catalogueFor, type WorkloadsConfig } from './config.ts';
import { nodeNeeds } from './empty-nodes.ts';
import { KINDS, type Link } from './kinds.ts';
import type { WorkloadScope } from './scope.ts';
import { CONTROLLERS, controllerFor } from './switches.ts';

export function workloadNeeds(
  config: WorkloadsConfig,
  { mode, beforeStop }: ScopeSettings,
  namespaces: string[],
): Need[] {
  const { kinds, links } = catalogueFor(config);
  const controllers = CONTROLLERS.filter((each) => [...kinds.values()].some((kind) => controllerFor(kind) === each));
  const switches = controllers.flatMap(({ versions }) => versions);
  const inNamespaces = namespaces.flatMap((namespace): Need[] => {
    const may = (verb: string, some: Iterable<Pick<Link, 'resource'>>) =>
      [...some].map(({ resource }) => ({ verb, ref: { resource, namespace } }));
    const exec = { resource: PODS, namespace, subresource: 'exec' };
    const toExec = [
      { verb: 'get', ref: exec },
      { verb: 'create', ref: exec, without: 'newer API servers refuse the probe' },
    ];
    const toAct = [
      ...may('patch', [...kinds.values(), ...switches]),
      { verb: 'create', ref: { resource: EVENTS, namespace }, without: 'no Event is recorded' },
    ];
    return [
      ...may('list', [{ resource: PODS }, ...links.values(), ...switches]),
      ...may('get', links.values()),
      ...namespaceNeeds(namespace),
      ...(config.prometheus === undefined || (beforeStop && mode === 'enforce') ? toExec : []),
      ...(mode === 'enforce' ? toAct : []),
    ];
  });
  return [...inNamespaces, ...nodeNeeds(config.emptyNodeAfter < Infinity)];
}

const keyOf = ({ resource }: { resource: Resource }) => pathOf({ resource });

/** A kind that is not installed needs no right. `further` checks follow if none is lacking. */
export async function diagnose(
  scope: WorkloadScope,
  further: () => Promise<Finding[]>,
  deadline: Deadline,
): Promise<Finding[]> {
  const { client, config, context, kinds } = scope;
  const needs = workloadNeeds(config, context.scope, client.namespaces);
  const absent = new Set<string>();
  try {
    for (const { resource } of uniqueBy(
      needs.map(({ ref }) => ref),
      keyOf,
    )) {
      if (resource.group && !(await client.serves(resource, deadline))) absent.add(keyOf({ resource }));
    }
  } catch (error) {
    return [
      { check: 'Kubernetes credentials', ...failed(error), fix: "Check the scope's context, eks or server block." },
    ];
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
  const findings = await checkNeeds(client, needed, further, deadline);
  const rights = new Set(needed.map(({ verb, ref }) => describeRequest(verb, ref)));
  const rest = findings.filter(({ check, state }) => state !== 'ok' || !rights.has(check));
  const allowed = `${findings.length - rest.length} of ${counted(needed.length, 'right')} allowed`;
  return [...rest, { check: 'RBAC', state: 'ok', message: allowed }, ...ofKinds];
}
