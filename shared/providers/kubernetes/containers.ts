// A probe sees one container's processes and cgroup, and a pod's work may run in any of them.
import { fitsWildcards } from '../../model/text.ts';
import { type Pod, statusesOf } from './objects.ts';
import { runsWorkBesideSshd } from './orchestrators.ts';
import type { KubernetesConfig } from './schema.ts';

/** Sidecars that only serve the rest of their pod. Each is a container's name, or the last part of its image's. */
const BACKGROUND_SIDECARS = [
  // Meshes and proxies
  'istio-proxy',
  'linkerd-proxy',
  'consul-dataplane',
  'kuma-sidecar',
  'aws-appmesh-envoy',
  'daprd',
  'queue-proxy',
  'cloud-sql-proxy',
  'cloudsql-proxy',
  'gce-proxy',
  'oauth2-proxy',
  'oauth-proxy',
  'kube-rbac-proxy',
  // Logs, metrics and traces
  'fluent-bit',
  'fluentbit',
  'aws-for-fluent-bit',
  'fluentd',
  'filebeat',
  'promtail',
  'datadog-agent',
  'cloudwatch-agent',
  'telegraf',
  'otc-container',
  'opentelemetry-collector*',
  'aws-otel-collector',
  'aws-xray-daemon',
  'jaeger-agent',
  'dcgm-exporter',
  'node-exporter',
  'statsd-exporter',
  // Secrets, configuration and volumes
  'vault-agent',
  'configmap-reload',
  'git-sync',
  'gke-gcsfuse-sidecar',
  'tcpx-daemon',
  'tcpxo-daemon',
];

const imageName = (image = '') => /([^/:@]*)(:[^/@]*)?(@.*)?$/.exec(image)?.[1] ?? '';

/** The container that stands for the pod. Its restart loses all state, so it begins a new life. */
export function workingContainer({ metadata, spec, status }: Pod, wanted: string | undefined) {
  const names = spec.containers.map(({ name }) => name);
  const choices = [wanted, metadata.annotations['kubectl.kubernetes.io/default-container']];
  const name = choices.find((choice) => choice !== undefined && names.includes(choice)) ?? names[0] ?? '';
  const id = status.containerStatuses.find((each) => each.name === name && each.state.running)?.containerID;
  return { name, life: id ? `${metadata.uid}/${id}` : metadata.uid };
}

/** The containers that may hold work which the pod's own probe does not see. `background` is the policy's. */
export function otherContainers(pod: Pod, instances: KubernetesConfig['instances'], background: string[]) {
  const { metadata, spec, status } = pod;
  const statuses = [...statusesOf(pod), ...status.ephemeralContainerStatuses];
  const lasting = spec.initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always');
  const isAmong = (patterns: string[], { name, image }: { name: string; image?: string }) =>
    name !== instances?.container &&
    patterns.some((pattern) => fitsWildcards(pattern, name) || fitsWildcards(pattern, imageName(image)));
  const present = [...spec.containers, ...lasting, ...spec.ephemeralContainers]
    .filter((container) => !isAmong(BACKGROUND_SIDECARS, container))
    .flatMap((container) => {
      const state = statuses.find(({ name }) => name === container.name)?.state;
      // One that waits is about to start, or to start again.
      return (state?.running ?? state?.waiting) ? { ...container, runs: state.running !== undefined } : [];
    });
  const candidates = present.filter((container) => !isAmong(background, container));

  function probedContainer(): string | undefined {
    if (instances?.probe === 'exec') return workingContainer(pod, instances.container).name;
    if (runsWorkBesideSshd(metadata.labels)) return spec.containers[0]?.name;
    // A container that the user calls background may be the very one with the sshd, unless they say where the work is.
    const isNamed = candidates.some(({ name }) => name === instances?.container);
    const [lone, second] = (isNamed ? candidates : present).filter(({ runs }) => runs);
    return second ? undefined : lone?.name;
  }
  const probed = probedContainer();
  return candidates.filter(({ name }) => name !== probed).map(({ name, runs }) => ({ name, runs }));
}
