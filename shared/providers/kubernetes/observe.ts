import { SSH_PORT } from '../../config/address.ts';
import { resolveHost } from '../../machines/jump-hosts.ts';
import type { MachineObservation } from '../../machines/observation.ts';
import { probeMachine } from '../../machines/probe/probe.ts';
import { asCommand, overSsh, type WayIn } from '../../machines/probe/way-in.ts';
import { remembered } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { NoObservation, Observation } from '../../model/observation.ts';
import type { ByTarget, Look } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { statusOf, summaryOf } from '../../transport/kubernetes/errors.ts';
import { execInPod, portForward } from '../../transport/kubernetes/pod-streams.ts';
import { NODES, type PodRef } from '../../transport/kubernetes/resources.ts';
import type { SshRoute, Tunnel } from '../../transport/ssh/port.ts';
import type { ProviderContext } from '../definition.ts';
import type { PodObservation } from './assess.ts';
import { unobserved } from './common.ts';
import { detailOf } from './detail.ts';
import { refOf, reread } from './listing.ts';
import { nodeSchema } from './objects.ts';
import { DSTACK_PROJECT_LABEL, usualLogin } from './orchestrators.ts';
import { carriesAll } from './selector.ts';
import { servicesOf } from './services.ts';
import { freshSurroundings } from './surroundings.ts';
import type { ClusterScope } from './targets.ts';

type Seen = Observation<MachineObservation | PodObservation>;

/** Runs through `pods/exec` what would have run over ssh. The kubelet lies between, so a stall proves nothing. */
export function overExec(client: KubernetesClient, pod: PodRef, container: string): WayIn {
  return async (script, deadline) => {
    try {
      const { command, stdin = '' } = asCommand(script);
      const exec = { container, command: command.split(' '), stdin };
      const { trouble, ...output } = await execInPod(client, pod, exec, deadline.atMost(script.timeout));
      if (trouble === undefined) return { ...output, started: true };
      return { ...output, started: true, failure: { kind: 'unseen', cause: 'pods/exec failed', message: trouble } };
    } catch (error) {
      const failure = { kind: 'unseen', cause: summaryOf(error), message: messageOf(error) } as const;
      return { stdout: '', stderr: '', started: false, failure };
    }
  };
}

function loginTo(target: Target, { scope: { ssh } }: ProviderContext): SshRoute {
  const { labels } = detailOf(target);
  const usual = usualLogin(labels);
  const project = labels[DSTACK_PROJECT_LABEL];
  return {
    host: target.name,
    port: target.settings.sshPort ?? ssh.port ?? usual.port,
    user: target.settings.sshUser ?? ssh.user ?? usual.user,
    identity: ssh,
    // Under its EC2 name too, so that one identityFile serves a project's instances and its pods.
    tags: { ...labels, ...(project && { dstack_project: project }) },
  };
}

/**
 * The API server carries the connection, so the scope's own jump host and known hosts do not apply. `watched` wraps a
 * port-forward to the pod itself.
 */
export function wayInto(
  { client, config }: ClusterScope,
  context: ProviderContext,
  { target, hostKey }: Pick<Look, 'target' | 'hostKey'>,
  watched = (tunnel: Tunnel) => tunnel,
): WayIn | NoObservation {
  const { namespace, machine } = detailOf(target);
  if (!machine) return { kind: 'none', cause: 'the pod does not run', message: `${target.name} does not run` };
  const pod = { namespace, name: target.name };
  const route = { ...loginTo(target, context), hostKey };
  const { probe = 'port-forward', jumpUser = route.user } = config.instances ?? {};
  if (probe === 'exec') return overExec(client, pod, machine.container);
  if (machine.hostNetwork && route.port === SSH_PORT) {
    const message =
      "it shares its node's network, where port 22 is the node's own sshd; set lastcall/ssh-port, or probe: exec";
    return { kind: 'none', cause: "port 22 is its node's", message };
  }
  if (probe === 'port-forward') {
    return overSsh(context.ssh, { ...route, tunnel: watched(portForward(client, pod, route.port)) });
  }

  const { jumpPod, address } = machine;
  if (!jumpPod?.runs || !address) {
    const lack = jumpPod ? `its jump pod ${jumpPod.name} does not run` : 'it names no jump pod; set instances.jumpPod';
    return { kind: 'none', cause: 'no jump pod', message: jumpPod?.runs ? 'it has no IP address yet' : lack };
  }
  const tunnel = portForward(client, { namespace, name: jumpPod.name }, SSH_PORT);
  const jump = { host: jumpPod.name, port: SSH_PORT, user: jumpUser };
  return overSsh(context.ssh, { ...route, host: address, jump, tunnel });
}

/** Its own, and those of every Service that selects it. */
async function addressesOf(scope: ClusterScope, ref: PodRef, deadline: Deadline): Promise<string[]> {
  const around = freshSurroundings(scope.client, deadline);
  const pod = await around.podNamed(ref);
  if (!pod) return [];
  const { own, others } = servicesOf(pod, await around.services(ref.namespace), scope);
  const services = [...own, ...others].filter(({ spec }) => carriesAll(pod.metadata.labels, spec.selector));
  const ingresses = services.flatMap(({ status }) => status?.loadBalancer.ingress ?? []);
  const balancers = ingresses.flatMap(({ hostname }) => hostname ?? []);
  const resolved = await Promise.all(balancers.map((name) => resolveHost(name, deadline)));
  return [
    ...(pod.spec.hostNetwork ? [] : [pod.status.podIP]),
    ...services.flatMap(({ spec }) => [...spec.clusterIPs, ...spec.externalIPs]),
    ...ingresses.map(({ ip }) => ip),
    ...balancers,
    ...resolved.flat(),
  ].filter((address) => address !== undefined);
}

/** Bars the end of a running pod that another scope's `ssh.jump` leads to, as through its load balancer. */
export async function protectIfJumpHost(
  scope: ClusterScope,
  context: ProviderContext,
  target: Target,
  hostKey: string | undefined,
  deadline: Deadline,
): Promise<Target> {
  const { type, resourceVersion } = detailOf(target);
  // Only a pod that does not run has its version noted.
  if (type !== 'pod' || resourceVersion !== undefined || 'block' in target.abilities.stop) return target;
  const pod = refOf(scope, target);
  const login = { ...loginTo(target, context), ...(target.kind === 'jump' && { port: SSH_PORT }) };
  const route = { ...login, hostKey, tunnel: portForward(scope.client, pod, login.port) };
  const addresses = () => addressesOf(scope, pod, deadline);
  const { timeout } = context.scope.ssh;
  const checked = await context.jumpHosts.protect(target, { route, timeout, addresses }, deadline);
  // A pod that has shown no host key may have no sshd at all, so only a match counts against it.
  const { stop } = checked.abilities;
  return hostKey === undefined && 'block' in stop && stop.block.code !== 'in-use' ? target : checked;
}

/** A job that lay in the queue for longer than this does not speak for the pod any more. */
export const LISTING_STAYS_FRESH = 2 * MINUTE;
export const WITNESS_TIME = 5 * SECOND;

const NOT_RUNNING: MachineObservation = {
  kind: 'machine',
  samples: [],
  failure: { kind: 'unseen', cause: 'a container does not run', message: 'it is waiting to start' },
};

async function nodeWitness({ client }: ClusterScope, name: string, deadline: Deadline): Promise<string | undefined> {
  const node = await client.get({ resource: NODES, name }, nodeSchema, deadline.atMost(WITNESS_TIME));
  const ready = node?.status.conditions.find(({ type }) => type === 'Ready');
  return ready && ready.status !== 'True' ? `its node ${name} is NotReady` : undefined;
}

/** Notes whether the port-forward got as far as the kubelet. An API server that refuses us says nothing of the node. */
function tracked(tunnel: Tunnel, seen: { kubeletSilent: boolean }): Tunnel {
  const open: Tunnel['open'] = async (deadline) => {
    seen.kubeletSilent = true;
    try {
      const stream = await tunnel.open(deadline);
      seen.kubeletSilent = false;
      return stream;
    } catch (error) {
      seen.kubeletSilent = (statusOf(error) ?? 500) >= 500;
      throw error;
    }
  };
  return { ...tunnel, open };
}

export async function observe(
  scope: ClusterScope,
  context: ProviderContext,
  looks: Look[],
  deadline: Deadline,
): Promise<ByTarget<Seen>> {
  const witnessOf = remembered((node) =>
    nodeWitness(scope, node, deadline).catch((error: unknown) => {
      context.log.warn('A node could not be read, so it is no witness', { node, error: messageOf(error) });
      return undefined;
    }),
  );

  const settings = { timeout: context.scope.ssh.timeout, inPod: true };

  async function probeIn(way: WayIn, look: Look): Promise<MachineObservation> {
    const observation = await probeMachine(way, look, settings, deadline);
    return { ...observation, networkIsShared: detailOf(look.target).machine?.hostNetwork };
  }

  async function probeOwn(look: Look, way: WayIn, seen: { kubeletSilent: boolean }): Promise<MachineObservation> {
    const observation = await probeIn(way, look);
    const { failure } = observation;
    const { node } = detailOf(look.target).machine ?? {};
    const isSilent = failure?.kind === 'silent' || (failure?.kind === 'unseen' && seen.kubeletSilent);
    const witness = (isSilent || failure?.kind === 'stalled') && node ? await witnessOf(node) : undefined;
    if (!witness) return observation;
    return { ...observation, witness, failure: isSilent ? { kind: 'silent', message: failure.message } : failure };
  }

  /** Through `pods/exec`, whatever the scope's probe. The progress file is the pod's own probe's to read. */
  function probeOthers(look: Look) {
    const { namespace, machine } = detailOf(look.target);
    const plain = { ...look, target: { ...look.target, settings: {} } };
    return Promise.all(
      (machine?.others ?? []).map(async ({ name, runs }) => {
        const way = overExec(scope.client, { namespace, name: look.target.name }, name);
        return [name, runs ? await probeIn(way, plain) : NOT_RUNNING] as const;
      }),
    );
  }

  async function probe(look: Look): Promise<Seen> {
    const seen = { kubeletSilent: false };
    const way = wayInto(scope, context, look, (tunnel) => tracked(tunnel, seen));
    if ('kind' in way) return way;
    const [own, others] = await Promise.all([probeOwn(look, way, seen), probeOthers(look)]);
    return others.length > 0 ? { ...own, containers: Object.fromEntries(others) } : own;
  }

  const isStale = ({ target }: Look) => {
    const { seen, readAt } = detailOf(target);
    return seen !== undefined && scope.clock.now() - readAt > LISTING_STAYS_FRESH;
  };
  const stale = looks.filter(isStale).map(({ target }) => target);
  const refreshed = await reread(scope, stale, deadline);

  async function observeOne(look: Look): Promise<Seen> {
    const fresh = refreshed.get(look.target.id) ?? { state: 'present', target: look.target };
    if (fresh.state === 'cannot-tell') return { kind: 'none', cause: 'it could not be read', message: fresh.message };
    if (fresh.state === 'gone' || fresh.target.life !== look.target.life) {
      const message = 'it has gone or started since it was listed';
      return { kind: 'none', cause: 'changed since the listing', message };
    }
    const { seen } = detailOf(fresh.target);
    return seen ? { kind: 'pod', ...seen } : probe({ ...look, target: fresh.target });
  }

  return new Map(
    await Promise.all(looks.map(async (look) => [look.target.id, await observeOne(look).catch(unobserved)] as const)),
  );
}
