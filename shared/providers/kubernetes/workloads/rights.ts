// The least that a scope needs of RBAC. `lastcall rbac` grants exactly this, and `doctor` checks it.
import { EVENTS, PODS } from '../../../transport/kubernetes/resources.ts';
import type { Need } from '../../../transport/kubernetes/roles.ts';
import type { ScopeSettings } from '../../definition.ts';
import { namespaceNeeds } from '../doctor.ts';
import { nodeNeeds } from './empty-nodes.ts';
import type { Link } from './kinds.ts';
import { catalogueFor, type WorkloadsConfig } from './schema.ts';
import { controllerFor, CONTROLLERS } from './switches.ts';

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
