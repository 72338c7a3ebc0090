import { SSH_PORT } from '../../config/address.ts';
import { resolveHost } from '../../machines/jump-hosts.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { NoObservation } from '../../model/observation.ts';
import type { Target } from '../../model/target.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { summaryOf } from '../../transport/kubernetes/errors.ts';
import { execInPod, portForward } from '../../transport/kubernetes/pod-streams.ts';
import type { PodRef } from '../../transport/kubernetes/resources.ts';
import type { SshClient, SshRoute } from '../../transport/ssh/port.ts';
import type { ProviderContext } from '../definition.ts';
import { detailOf } from './detail.ts';
import { refOf } from './listing.ts';
import { DSTACK_PROJECT_LABEL, usualLogin } from './orchestrators.ts';
import { carriesAll } from './selector.ts';
import { servicesOf } from './services.ts';
import { freshSurroundings } from './surroundings.ts';
import type { ClusterScope } from './targets.ts';

export interface WayIn {
  kind: 'way-in';
  runner: SshClient;
  route: SshRoute;
}

/** Runs through `pods/exec` what would have run over ssh. The kubelet lies between, so a stall proves nothing. */
export function execRunner(client: KubernetesClient, pod: PodRef, container: string): SshClient {
  return {
    async run(_route, { command, stdin = '', timeout }, deadline) {
      try {
        const exec = { container, command: command.split(' '), stdin };
        const { trouble, ...output } = await execInPod(client, pod, exec, deadline.atMost(timeout));
        if (trouble === undefined) return { ...output, started: true };
        return { ...output, started: true, failure: { kind: 'unseen', cause: 'pods/exec failed', message: trouble } };
      } catch (error) {
        const failure = { kind: 'unseen', cause: summaryOf(error), message: messageOf(error) } as const;
        return { stdout: '', stderr: '', started: false, failure };
      }
    },
    checkIdentity: () => Promise.resolve(),
    close: () => Promise.resolve(),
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

/** The API server carries the connection, so the scope's own jump host and known hosts do not apply. */
export function wayInto(
  { client, config }: ClusterScope,
  context: ProviderContext,
  target: Target,
): WayIn | NoObservation {
  const { namespace, machine } = detailOf(target);
  if (!machine) return { kind: 'none', cause: 'the pod does not run', message: `${target.name} does not run` };
  const pod = { namespace, name: target.name };
  const route = loginTo(target, context);
  const way = { kind: 'way-in', runner: context.ssh } as const;
  const { probe = 'port-forward', jumpUser = route.user } = config.instances ?? {};
  if (probe === 'exec') return { ...way, runner: execRunner(client, pod, machine.container), route };
  if (machine.hostNetwork && route.port === SSH_PORT) {
    const message =
      "it shares its node's network, where port 22 is the node's own sshd; set lastcall/ssh-port, or probe: exec";
    return { kind: 'none', cause: "port 22 is its node's", message };
  }
  if (probe === 'port-forward') return { ...way, route: { ...route, tunnel: portForward(client, pod, route.port) } };

  const { jumpPod, address } = machine;
  if (!jumpPod?.runs || !address) {
    const lack = jumpPod ? `its jump pod ${jumpPod.name} does not run` : 'it names no jump pod; set instances.jumpPod';
    return { kind: 'none', cause: 'no jump pod', message: jumpPod?.runs ? 'it has no IP address yet' : lack };
  }
  const tunnel = portForward(client, { namespace, name: jumpPod.name }, SSH_PORT);
  return {
    ...way,
    route: { ...route, host: address, jump: { host: jumpPod.name, port: SSH_PORT, user: jumpUser }, tunnel },
  };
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
  const vetted = await context.jumpHosts.protect(
    target,
    { route, timeout: context.scope.ssh.timeout, addresses },
    deadline,
  );
  // A pod that has shown no host key may have no sshd at all, so only a match counts against it.
  const { stop } = vetted.abilities;
  return hostKey === undefined && 'block' in stop && stop.block.code !== 'in-use' ? target : vetted;
}
