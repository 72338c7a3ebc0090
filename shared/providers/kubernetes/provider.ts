import type { Provider } from '../../model/provider.ts';
import { SECOND } from '../../model/time.ts';
import { tellTerminals } from '../../machines/probe/tell.ts';
import type { ProviderContext } from '../definition.ts';
import { openCluster } from './access.ts';
import type { KubernetesConfig } from './config.ts';
import { act, confirm } from './deletion.ts';
import { KEY } from './detail.ts';
import { checkNeeds, needsOf } from './doctor.ts';
import { locate, watch } from './hints.ts';
import { listPage, matches, members, reread } from './listing.ts';
import { observe, WITNESS_TIME } from './observe.ts';
import { readiness } from './readiness.ts';
import { wayInto } from './routes.ts';
import { selectionOf } from './selection.ts';
import type { ClusterScope } from './targets.ts';

const ACT_TIME = 15 * SECOND;

export async function openKubernetes(
  config: KubernetesConfig,
  context: ProviderContext,
  peers: KubernetesConfig[] = [],
): Promise<Provider> {
  const { ssh, groupBy, mode } = context.scope;
  const client = await openCluster(config, context.secrets);
  const selection = selectionOf(config, peers, client.connection.login.namespace ?? 'default');
  const scope: ClusterScope = { ...selection, client, groupBy, clock: context.clock };

  return {
    key: KEY,
    timing: { observe: WITNESS_TIME + (config.instances ? ssh.timeout : 0), act: ACT_TIME },
    list: (cursor, deadline) => listPage(scope, cursor, deadline),
    matches: (target) => matches(scope, target),
    members: (group, deadline) => members(scope, group, deadline),
    reread: (targets, deadline) => reread(scope, targets, deadline),
    observe: (looks, deadline) => observe(scope, context, looks, deadline),
    act: (order, deadline, saveProgress) => act(scope, order, deadline, saveProgress),
    confirm: (order, deadline) => confirm(scope, order, deadline),
    locate: (hint, deadline) => locate(scope, hint, deadline),
    watch: (onHint, signal) => watch(scope, context.log, onHint, signal),
    readiness: (name, deadline) => readiness(scope, name, deadline),
    diagnose: (deadline) => checkNeeds(client, needsOf(config, mode, client.namespaces), deadline),
    async tell({ target, hostKey }, text, deadline) {
      const way = wayInto(scope, context, target);
      if (!ssh.warnTerminals || way.kind === 'none') return;
      await tellTerminals(way.runner, { ...way.route, hostKey }, text, ssh.timeout, deadline);
    },
    close() {
      client.close();
      return Promise.resolve();
    },
  };
}
