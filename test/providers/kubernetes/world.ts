import { Deadline } from '../../../shared/model/deadline.ts';
import { systemClock } from '../../../shared/model/time.ts';
import { withCheapStore } from '../../rig/suite.ts';
import { until } from '../../rig/wait.ts';
import { startWatchdog } from '../../rig/watchdog.ts';

/** The control plane, once cluster.test.ts has started it. */
export const rig = {};

const watchdogs = [];
export const stopWatchdogs = () => Promise.all(watchdogs.splice(0).map((watchdog) => watchdog.stop()));

export const ample = (clock = systemClock) => Deadline.after(clock, 90_000);

/** Opens its scopes at once, since they read KUBECONFIG then. */
export async function watchdogWith(config, kubeconfig = rig.enforcer.kubeconfig) {
  process.env.KUBECONFIG = kubeconfig;
  const watchdog = await startWatchdog({ interval: '1h', ...config }, withCheapStore());
  watchdogs.push(watchdog);
  const { scopes } = await watchdog.engine();
  return Object.assign(watchdog, { provider: scopes[0].provider });
}

/** A namespace of its own, and a watchdog that enforces on it. `scope` adds to the scope's other keys. */
export async function world(kubernetes = { jumpPods: true }, { account = rig.enforcer, ...scope } = {}) {
  const namespace = await rig.createNamespace();
  const block = { context: 'test', namespaces: [namespace], ...kubernetes };
  const scopes = [{ name: 'sky', mode: 'enforce', kubernetes: block, ...scope }];
  const watchdog = await watchdogWith({ scopes }, account.kubeconfig);

  /** Waits until the scheduler is done with a pod, so that it does not change under a later precondition. */
  function settled(name) {
    return until(`the scheduler to look at ${name}`, async () => {
      const found = await rig.admin.get('Pod', namespace, name);
      const condition = found.status.conditions?.find(({ type }) => type === 'PodScheduled');
      const stale = condition?.reason === 'SchedulingGated' && !found.spec.schedulingGates;
      return (found.spec.nodeName || (condition && !stale)) && found;
    });
  }
  async function create(object) {
    const created = await rig.admin.create(object);
    return object.kind === 'Pod' ? settled(object.metadata.name) : created;
  }
  const names = async (kind) =>
    (await rig.admin.list(kind, namespace))
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(({ metadata }) => metadata.name);

  return {
    namespace,
    watchdog,
    provider: watchdog.provider,
    settled,
    create,
    async run(object, options) {
      await create(object);
      return rig.kubelet.markRunning(namespace, object.metadata.name, options);
    },
    /** The names of those that are not being deleted. */
    pods: () => names('Pod'),
    services: () => names('Service'),
    finishDeletions: () => rig.kubelet.finishDeletions(namespace),
  };
}

/** Runs `change` between the watchdog's last look and its first delete. */
export function beforeNextAct(provider, change) {
  const { act } = provider;
  provider.act = async (...args) => {
    provider.act = act;
    await change(...args);
    return act(...args);
  };
}

export const textOf = (target) => target.reasons.join('\n');
