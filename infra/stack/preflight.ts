// What a stack needs and does not make itself. Every call here only reads.
import { fileURLToPath } from 'node:url';
import { EC2, type RouteTable } from '@aws-sdk/client-ec2';
import { EKS } from '@aws-sdk/client-eks';
import { EventBridge } from '@aws-sdk/client-eventbridge';
import { SSM } from '@aws-sdk/client-ssm';
import type { Config } from '../../shared/config/load.ts';
import { uniqueBy } from '../../shared/model/collections.ts';
import type { Deadline } from '../../shared/model/deadline.ts';
import { messageOf } from '../../shared/model/errors.ts';
import type { Finding } from '../../shared/model/provider.ts';
import { SSM_PREFIX } from '../../shared/model/secrets.ts';
import { shellWord } from '../../shared/model/text.ts';
import type { EksCluster } from '../../shared/providers/definition.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { awsCall, regionOfArn, unless, withReplyLimit } from '../../shared/transport/aws.ts';

/** The package has it beside dist/. */
const RBAC = fileURLToPath(new URL('../infra/kubernetes/rbac.yaml', import.meta.url));

/** Without a way to each of these, no sweep finishes. */
const CORE_SERVICES = ['dynamodb', 'sqs', 'lambda'];

export interface Site {
  config: Config;
  region: string;
  deadline: Deadline;
  /** The ARNs of the functions' roles, once they exist. */
  roles: string[];
}

/** Its `fix` is a command line, or several. */
type Lack = Omit<Finding, 'check'>;

const failed = (message: string, fix: string): Lack => ({ state: 'failed', message, fix });
const warning = (message: string, fix?: string): Lack => ({ state: 'warning', message, fix });

/** What cannot be looked at may well be there, so it stops nothing. */
async function checked(check: string, look: () => Promise<Lack[]>): Promise<Finding[]> {
  const lacks = await look().catch((error: unknown) => [warning(`It could not be checked: ${messageOf(error)}`)]);
  return lacks.length > 0
    ? lacks.map((lack) => ({ check, ...lack }))
    : [{ check, state: 'ok', message: 'It is ready.' }];
}

/** In the order in which to mend them. */
export async function preflight(site: Site): Promise<Finding[]> {
  const { vpc, eventBus } = site.config.deploy;
  const findings = await Promise.all([
    ...parametersOf(site.config).map((name) => checked(`parameter ${name}`, () => parameterLacks(name, site))),
    eventBus === 'default' ? [] : checked(`event bus ${eventBus}`, () => busLacks(eventBus, site)),
    vpc ? checked('network', () => networkLacks(vpc, site)) : [],
    clusterFindings(site),
  ]);
  return findings.flat();
}

/** A name with a `{tag}` is known only once there is a target. */
export function parametersOf(config: Config): string[] {
  const textsIn = (value: unknown): string[] =>
    typeof value === 'string' ? [value] : Object.values(value instanceof Object ? value : {}).flatMap(textsIn);
  const references = textsIn(config).filter((text) => text.startsWith(SSM_PREFIX) && !text.includes('{'));
  return [...new Set(references)].map((text) => text.slice(SSM_PREFIX.length)).sort();
}

async function parameterLacks(Name: string, { region: own, deadline }: Site): Promise<Lack[]> {
  const region = regionOfArn(Name) ?? own;
  const ssm = withReplyLimit(new SSM({ region }));
  // Not decrypted: the deployer has no use for the secret.
  const found = await awsCall('ssm:GetParameter', deadline, (how) => ssm.getParameter({ Name }, how)).catch(
    unless('ParameterNotFound'),
  );
  const name = shellWord(Name.replace(/^arn:.*:parameter/, ''));
  const put = `aws ssm put-parameter --region ${region} --type SecureString --name ${name} --value file://FILE`;
  return found ? [] : [failed(`It does not exist in ${region}. Put its value in a file, and store that.`, put)];
}

async function busLacks(Name: string, { region, deadline }: Site): Promise<Lack[]> {
  const events = withReplyLimit(new EventBridge({ region }));
  const found = await awsCall('events:DescribeEventBus', deadline, (how) =>
    events.describeEventBus({ Name }, how),
  ).catch(unless('ResourceNotFoundException'));
  const create = `aws events create-event-bus --region ${region} --name ${Name}`;
  return found ? [] : [failed(`It does not exist in ${region}.`, create)];
}

async function networkLacks(vpc: NonNullable<Config['deploy']['vpc']>, { region, deadline }: Site): Promise<Lack[]> {
  const ec2 = withReplyLimit(new EC2({ region }));
  const aws = (command: string) => `aws ec2 ${command} --region ${region}`;
  const where = (Name: string, Values: string[]) => ({ Filters: [{ Name, Values }] });
  const { Subnets = [] } = await awsCall('ec2:DescribeSubnets', deadline, (how) =>
    ec2.describeSubnets(where('subnet-id', vpc.subnetIds), how),
  );
  const listSubnets = aws(`describe-subnets --query 'Subnets[].[SubnetId,VpcId,CidrBlock]' --output table`);
  const unknown = vpc.subnetIds.filter((id) => !Subnets.some(({ SubnetId }) => SubnetId === id));
  if (unknown.length > 0) {
    return [failed(`${region} has no ${unknown.join(' and no ')}. Correct deploy.vpc.subnetIds.`, listSubnets)];
  }
  const [vpcId = '', other] = new Set(Subnets.map(({ VpcId }) => VpcId));
  if (other) return [failed(`The subnets lie in both ${vpcId} and ${other}. Keep those of one VPC.`, listSubnets)];

  const inVpc = where('vpc-id', [vpcId]);
  const [{ SecurityGroups = [] }, { RouteTables = [] }, { VpcEndpoints = [] }] = await Promise.all([
    awsCall('ec2:DescribeSecurityGroups', deadline, (how) => ec2.describeSecurityGroups(inVpc, how)),
    awsCall('ec2:DescribeRouteTables', deadline, (how) => ec2.describeRouteTables(inVpc, how)),
    awsCall('ec2:DescribeVpcEndpoints', deadline, (how) => ec2.describeVpcEndpoints(inVpc, how)),
  ]);
  const lacks = vpc.securityGroupIds
    .filter((id) => !SecurityGroups.some(({ GroupId }) => GroupId === id))
    .map((id) =>
      failed(
        `${vpcId} has no security group ${id}. Correct deploy.vpc.securityGroupIds.`,
        aws(
          `describe-security-groups --filters Name=vpc-id,Values=${vpcId} --query 'SecurityGroups[].[GroupId,GroupName]'`,
        ),
      ),
    );
  const tableOf = (subnet: string) =>
    RouteTables.find(({ Associations }) => Associations?.some(({ SubnetId }) => SubnetId === subnet)) ??
    RouteTables.find(({ Associations }) => Associations?.some(({ Main }) => Main));
  for (const subnet of vpc.subnetIds) {
    const table = tableOf(subnet);
    const isServed = (service: string) =>
      VpcEndpoints.some(
        ({ ServiceName, VpcEndpointType, RouteTableIds = [] }) =>
          ServiceName?.endsWith(`.${service}`) &&
          (VpcEndpointType !== 'Gateway' || RouteTableIds.includes(table?.RouteTableId ?? '')),
      );
    const unserved = CORE_SERVICES.filter((service) => !isServed(service));
    if (table && unserved.length > 0) lacks.push(...routeLacks(subnet, table, unserved, aws));
  }
  return lacks;
}

function routeLacks(subnet: string, table: RouteTable, unserved: string[], aws: (command: string) => string): Lack[] {
  const routes = (table.Routes ?? []).filter(({ State }) => State !== 'blackhole');
  const way = routes.find(({ DestinationCidrBlock }) => DestinationCidrBlock === '0.0.0.0/0');
  // Changing this route would cut off the subnet's other users.
  if (way?.GatewayId?.startsWith('igw-')) {
    return [
      failed(
        `${subnet} is public, and Lambda cannot use an internet gateway. Name a subnet that is routed to a NAT gateway.`,
        aws(
          `describe-route-tables --filters Name=vpc-id,Values=${table.VpcId ?? ''} 'Name=route.nat-gateway-id,Values=nat-*' --query 'RouteTables[].Associations[].SubnetId'`,
        ),
      ),
    ];
  }
  if (way) return [];
  const isDead = table.Routes?.some(({ DestinationCidrBlock }) => DestinationCidrBlock === '0.0.0.0/0');
  // Endpoints may lie in another network.
  const isLinked = routes.some(
    (route) => route.TransitGatewayId ?? route.VpcPeeringConnectionId ?? route.CoreNetworkArn,
  );
  return [
    (isLinked ? warning : failed)(
      `${subnet} has no route to AWS, and its VPC no endpoint for ${unserved.join(', ')}. Route it to a NAT gateway.`,
      aws(
        `${isDead ? 'replace' : 'create'}-route --route-table-id ${table.RouteTableId ?? ''} --destination-cidr-block 0.0.0.0/0 --nat-gateway-id NAT_ID`,
      ),
    ),
  ];
}

export function clustersOf({ scopes }: Config): EksCluster[] {
  const clusters = scopes.flatMap(({ provider, block }) => definitionOf(provider).eksCluster?.(block) ?? []);
  return uniqueBy(clusters, ({ name, region, roleArn }) => [name, region, roleArn].join());
}

export async function clusterFindings(site: Site): Promise<Finding[]> {
  const all = clustersOf(site.config).map((each) =>
    checked(`EKS cluster ${each.name}`, () => clusterLacks(each, site)),
  );
  return (await Promise.all(all)).flat();
}

async function clusterLacks({ name, region, roleArn, grant }: EksCluster, site: Site): Promise<Lack[]> {
  const { config, deadline, roles } = site;
  const aws = (command: string) => `aws eks ${command} --region ${region}`;
  const admit = (arns: string[]) =>
    [
      grant ?? `kubectl apply -f ${shellWord(RBAC)}`,
      ...arns.map((arn) =>
        aws(`create-access-entry --cluster-name ${name} --kubernetes-groups lastcall --principal-arn ${arn}`),
      ),
    ].join('\n');
  // That role trusts the functions, not the deployer.
  if (roleArn) return [warning(`Only the stack can check it. In its account, let ${roleArn} in.`, admit([roleArn]))];

  const eks = withReplyLimit(new EKS({ region }));
  const described = await awsCall('eks:DescribeCluster', deadline, (how) => eks.describeCluster({ name }, how)).catch(
    unless('ResourceNotFoundException'),
  );
  if (!described)
    return [failed(`It does not exist in ${region}. Correct eks.name or eks.region.`, aws('list-clusters'))];
  const { resourcesVpcConfig: network = {}, accessConfig } = described.cluster ?? {};
  const lacks: Lack[] = [];
  const isOpen = network.endpointPublicAccess !== false && (network.publicAccessCidrs?.includes('0.0.0.0/0') ?? true);
  if (!isOpen && !config.deploy.vpc) {
    lacks.push(
      failed(
        'Its endpoint is closed to Lambda outside a VPC. Set deploy.vpc to subnets that reach it.',
        aws(`describe-cluster --name ${name} --query cluster.resourcesVpcConfig`),
      ),
    );
  }
  const takesEntries = accessConfig?.authenticationMode !== 'CONFIG_MAP';
  if (!takesEntries) {
    lacks.push(
      warning(
        "It takes no access entries. Turn them on, or map the stack's roles to the group lastcall in aws-auth.",
        aws(`update-cluster-config --name ${name} --access-config authenticationMode=API_AND_CONFIG_MAP`),
      ),
    );
  }
  if (roles.length === 0) {
    return [...lacks, warning("The stack's roles will need access entries. The deployment prints their commands.")];
  }
  const isAdmitted = async (principalArn: string) =>
    takesEntries &&
    (await awsCall('eks:DescribeAccessEntry', deadline, (how) =>
      eks.describeAccessEntry({ clusterName: name, principalArn }, how),
    ).catch(unless('ResourceNotFoundException')));
  const entries = await Promise.all(roles.map(isAdmitted));
  const outside = roles.filter((_role, index) => !entries[index]);
  return outside.length > 0
    ? [...lacks, warning("Not all of the stack's roles have an access entry.", admit(outside))]
    : lacks;
}
