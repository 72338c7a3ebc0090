import { z } from 'zod';
import { messageOf } from '../../model/errors.ts';
import { SSM_PREFIX } from '../../model/secrets.ts';
import { printable } from '../../model/text.ts';
import { allow } from '../../transport/aws.ts';
import { FORWARDER_SOURCE } from '../../transport/events.ts';
import { OBJECT_NAME } from '../../transport/kubernetes/resources.ts';
import { secretPermissions } from '../../transport/secrets.ts';
import type { DeployChecks, Discovery, EventKind, ProviderDefinition } from '../definition.ts';
import { accessDeployChecks, accessPermissions, accessRole, APPLY_RBAC, openCluster } from './access.ts';
import { KEY } from './detail.ts';
import { type KubernetesConfig, kubernetesSchema } from './schema.ts';

const cluster = z.string().max(2048).optional();
const pod = { namespace: z.string().regex(OBJECT_NAME), name: z.string().regex(OBJECT_NAME) };
const inDetail = <Shape extends z.ZodRawShape>(shape: Shape) => z.object({ detail: z.object(shape) });

const events: EventKind[] = [
  {
    rule: 'ForwardedPods',
    pattern: { source: [FORWARDER_SOURCE] },
    hints: inDetail({ hints: z.array(z.object({ kind: z.literal('pod'), ...pod, cluster })) }).transform(
      ({ detail }) => detail.hints,
    ),
  },
  {
    rule: 'ExportedPodEvents',
    // kubernetes-event-exporter's source is its user's choice.
    pattern: { detail: { involvedObject: { kind: ['Pod'] } } },
    hints: inDetail({ involvedObject: z.object({ kind: z.literal('Pod'), ...pod }), clusterName: cluster }).transform(
      ({ detail }) => [{ ...detail.involvedObject, kind: 'pod', cluster: detail.clusterName || undefined }],
    ),
    explain(event, usual) {
      const about = inDetail({ involvedObject: z.object({ kind: z.string() }) }).safeParse(event);
      const kind = about.data?.detail.involvedObject.kind ?? 'Pod';
      return kind === 'Pod'
        ? `${usual}; leave out kubernetes-event-exporter's details template`
        : `is about a ${printable(kind).slice(0, 100)}, not a Pod`;
    },
  },
];

async function discover(_files: string[], _folder: string, mayLogIn: boolean): Promise<Discovery> {
  const { kubeconfigLogin, NoContext } = await import('../../transport/kubernetes/kubeconfig.ts');
  const { yamlValue } = await import('../../config/starter.ts');
  try {
    const login = kubeconfigLogin(undefined);
    const access = login.context ? [`context: ${yamlValue(login.context)}`] : [];
    const block = [
      ...access,
      `namespaces: [${yamlValue(login.namespace || 'default')}]`,
      'jumpPods: true',
      'instances: true',
    ];
    const unasked = 'Workloads were not looked for, since that would run the credential plugin. init --log-in does.';
    const { scopes, remarks } =
      login.runsPlugin && !mayLogIn
        ? { scopes: [], remarks: [unasked] }
        : await (await import('./workloads/discover.ts')).discoverWorkloads(login, access);
    return {
      scopes: [{ name: 'pods', about: "SkyPilot's and dstack's pods", block }, ...scopes],
      remarks: [`Kubernetes: ${login.label}.`, ...remarks],
    };
  } catch (error) {
    return { scopes: [], remarks: [`Kubernetes: ${error instanceof NoContext ? error.problem : messageOf(error)}`] };
  }
}

/** For the nodes that workloads run on. */
const PRICE_LIST = allow(['pricing:GetProducts'], '*');

const prometheusSecrets = ({ workloads }: KubernetesConfig) =>
  [workloads?.prometheus, workloads?.prometheusToken].filter((each) => each !== undefined);

function deployChecks(config: KubernetesConfig): DeployChecks {
  const { refusals, warnings } = accessDeployChecks(config);
  const { prometheus = '', prometheusToken = SSM_PREFIX } = config.workloads ?? {};
  const url = URL.parse(prometheus);
  const written = {
    prometheus: url?.username || url?.password || url?.search,
    prometheusToken: !prometheusToken.startsWith(SSM_PREFIX),
  };
  for (const [key, isSecret] of Object.entries(written)) {
    if (isSecret)
      refusals.push(
        `workloads.${key} holds a secret that is written out. Store it as a SecureString, and write ssm:/lastcall/${key}.`,
      );
  }
  if (/\.svc(\.cluster\.local)?$/.test(url?.hostname ?? '')) {
    refusals.push('workloads.prometheus is a name that only the cluster knows. Give an address that Lambda can reach.');
  }
  return { refusals, warnings };
}

export const kubernetes: ProviderDefinition<KubernetesConfig> = {
  key: KEY,
  schema: kubernetesSchema,
  open: async (...given) => (await import('./provider.ts')).openKubernetes(...given),
  discover,
  async clusterRights(config, scope, secrets) {
    const { cluster, namespaces } = await openCluster(config, secrets);
    const needs = config.workloads
      ? (await import('./workloads/rights.ts')).workloadNeeds(config.workloads, scope, namespaces)
      : (await import('./doctor.ts')).needsOf(config, scope.mode, namespaces);
    return { cluster, needs };
  },
  events,
  watches: true,
  permissions: (config) => [
    ...accessPermissions(config),
    ...secretPermissions(prometheusSecrets(config)),
    ...(config.workloads ? [PRICE_LIST] : []),
  ],
  priceActions: PRICE_LIST.Action,
  assumedRole: accessRole,
  eksCluster: ({ eks, workloads }) => eks && { ...eks, ...(workloads && { grant: APPLY_RBAC }) },
  deployChecks,
  needsScopeKey: ({ instances }) => instances !== undefined && instances.probe !== 'exec',
  keylessSetting: 'instances.probe: exec',
};
