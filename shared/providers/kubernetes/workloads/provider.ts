import type { Provider } from '../../../model/provider.ts';
import { SECOND } from '../../../model/time.ts';
import { failed, forEach, listByNamespace, readEach } from '../common.ts';
import { KEY } from '../detail.ts';
import { diagnose } from './doctor.ts';
import { listEmptyNodes, matchesNode, rereadNode, watchesNodes } from './empty-nodes.ts';
import { runHook, tellTerminals } from './errands.ts';
import { listNamespace, matches, members, reread } from './listing.ts';
import { type Node, price, priceKey, readNodes, rereadShares, sharesOf, withShares } from './nodes.ts';
import { assess, observe, QUERY_TIME, withUsage, type WorkloadSight } from './observe.ts';
import { act, confirm, recordEvent, wake } from './pause.ts';
import { catalogueFor } from './schema.ts';
import type { WorkloadScope } from './scope.ts';

const ACT_TIME = 30 * SECOND;
const NODES_PAGE = 'nodes';

export function openWorkloads(
  given: Pick<WorkloadScope, 'client' | 'config' | 'context' | 'watches'>,
): Provider<WorkloadSight> {
  const scope: WorkloadScope = { ...given, ...catalogueFor(given.config) };
  const { client, context } = scope;
  /** Read once for all the pages of a listing. */
  let nodes: Promise<Node[]> | undefined;
  /** Those that its earlier pages showed not to be empty. */
  let inUse = new Set<string>();
  return {
    key: KEY,
    timing: { observe: given.config.prometheus ? QUERY_TIME : context.scope.ssh.timeout, act: ACT_TIME },
    async list(cursor, deadline) {
      if (cursor === undefined) [nodes, inUse] = [undefined, new Set()];
      const allNodes = () => (nodes ??= readNodes(scope, deadline));
      if (cursor === NODES_PAGE) {
        const others = allNodes().then((all) => all.filter(({ metadata }) => !inUse.has(metadata.name)));
        return listEmptyNodes(scope, others, deadline);
      }
      const page = await listByNamespace(client, cursor, (namespace) => listNamespace(scope, namespace, deadline));
      // Without its nodes a workload has no price, and is watched all the same.
      const priced = withShares(scope, page.targets, await allNodes().catch(() => []));
      const targets = await withUsage(scope, priced, deadline);
      for (const { name } of targets.flatMap(sharesOf)) inUse.add(name);
      return { ...page, targets, cursor: page.cursor ?? (watchesNodes(scope) ? NODES_PAGE : undefined) };
    },
    matches: (target) => matchesNode(scope, target) || matches(scope, target),
    members: (group, deadline) => members(scope, group, deadline),
    reread: (targets, deadline) =>
      readEach(targets, async (target) =>
        target.kind === 'node'
          ? rereadNode(scope, target, deadline)
          : rereadShares(scope, target, await reread(scope, target, deadline), deadline),
      ),
    observe: (looks, deadline) => observe(scope, looks, deadline),
    assess: (seen, look) => assess(scope, seen, look),
    priceKey,
    price,
    act: (order, deadline) => act(scope, order, deadline),
    confirm: (order, deadline) =>
      readEach(
        order.members.map(({ target }) => target),
        (target) => confirm(scope, target, order, deadline),
      ),
    start: (targets, deadline) => forEach(targets, (target) => wake(scope, target, deadline).catch(failed)),
    diagnose: (deadline) => diagnose(scope, deadline),
    runHook: (hook, deadline) => runHook(scope, hook, deadline),
    async tell(look, text, deadline) {
      await recordEvent(scope, look.target, 'LastCall', text, deadline);
      if (!given.config.prometheus) await tellTerminals(scope, look, text, deadline);
    },
  };
}
