import { uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { GroupRef, Target } from '../../model/target.ts';
import { printable } from '../../model/text.ts';
import type { Account } from './account.ts';
import { describeAll } from './describe.ts';
import { KEY } from './detail.ts';
import { type Instance, tagValue } from './instance.ts';
import { recognise } from './orchestrators.ts';
import { escapeWildcards } from './wildcards.ts';

/** Kubernetes' cloud provider wants it on every node, so kops, Cluster API and a kubeadm cluster that uses it all have it. */
const KUBERNETES_CLUSTER = 'kubernetes.io/cluster/';

/** With no value, the key alone makes the group. */
function groupRef({ account, region }: Instance, name: string, ...tag: [key: string, value?: string]): GroupRef {
  const spelt = tag.map((part = '') => encodeURIComponent(part)).join(':');
  return { id: `${KEY}:group:${account}:${region}:${spelt}`, name: printable(name) };
}

/**
 * It is ended with the group of its scope's `groupBy` tag, or else with its orchestrator's cluster. Other scopes' tags,
 * `othersGroupBy`, and a Kubernetes cluster only veto. A tag with no value groups nothing.
 */
export function groupsOf(
  instance: Instance,
  groupBy: string | undefined,
  othersGroupBy: string[],
): Pick<Target, 'group' | 'otherGroups'> {
  const byTag = (key: string | undefined) => {
    const value = key && tagValue(instance.Tags, key);
    return key && value ? [groupRef(instance, value, key, value)] : [];
  };
  const own = [groupBy, recognise(instance)?.clusterTag].flatMap(byTag);
  const kubernetes = Object.keys(instance.Tags)
    .filter((key) => key.startsWith(KUBERNETES_CLUSTER))
    .map((key) => groupRef(instance, key.slice(KUBERNETES_CLUSTER.length), key));
  const [group] = own;
  const others = uniqueBy([...own, ...othersGroupBy.flatMap(byTag), ...kubernetes], ({ id }) => id).filter(
    ({ id }) => id !== group?.id,
  );
  return { group, ...(others.length > 0 && { otherGroups: others }) };
}

/** The running instances that carry the group's tag. */
export async function describeGroup(account: Account, group: GroupRef, deadline: Deadline): Promise<Instance[]> {
  const [, , owner = '', region = '', key = '', value] = group.id.split(':').map(decodeURIComponent);
  const filters = [
    value === undefined
      ? { Name: 'tag-key', Values: [escapeWildcards(key)] }
      : { Name: `tag:${key}`, Values: [escapeWildcards(value)] },
    { Name: 'instance-state-name', Values: ['pending', 'running'] },
  ];
  const { instances, unreadable } = await describeAll(account, region, filters, deadline);
  if (unreadable.length > 0) throw new Error(unreadable.join('; '));
  if (instances.some((instance) => instance.account !== owner)) {
    throw new Error(`the credentials are no longer for account ${owner}`);
  }
  return instances.filter(({ Tags }) => Object.hasOwn(Tags, key) && (value === undefined || Tags[key] === value));
}
