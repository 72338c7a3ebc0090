// EC2's description of a plain GPU instance with one volume, one interface and six tags.
const xml = (value) => {
  if (Array.isArray(value)) return value.map((item) => xml({ item })).join('');
  if (typeof value !== 'object') return String(value);
  return Object.entries(value)
    .map(([name, inner]) => `<${name}>${xml(inner)}</${name}>`)
    .join('');
};

const ownerId = '123456789012';
const time = '2026-01-31T09:30:00.000Z';

function reservation(n) {
  const id = (kind) => `${kind}-0${(0xa1b2c3d4 + n).toString(16).repeat(2)}`;
  const address = { privateIpAddress: '10.0.12.34', privateDnsName: 'ip-10-0-12-34.ec2.internal' };
  const groupSet = [{ groupId: id('sg'), groupName: 'gpu-dev' }];
  const network = { subnetId: id('subnet'), vpcId: id('vpc'), ...address, sourceDestCheck: true, groupSet };
  const attached = { status: 'attached', attachTime: time, deleteOnTermination: true };
  const tags = {
    Name: `train-${n}`,
    team: 'ml-vision',
    Owner: 'ml-platform',
    env: 'dev',
    project: 'depth',
    cost: '4711',
  };
  const instance = {
    instanceId: id('i'),
    imageId: id('ami'),
    instanceState: { code: 16, name: 'running' },
    ...network,
    dnsName: '',
    reason: '',
    keyName: 'gpu-dev',
    amiLaunchIndex: 0,
    productCodes: '',
    instanceType: 'g5.xlarge',
    launchTime: time,
    placement: { availabilityZone: 'us-east-1a', groupName: '', tenancy: 'default' },
    monitoring: { state: 'disabled' },
    architecture: 'x86_64',
    rootDeviceType: 'ebs',
    rootDeviceName: '/dev/sda1',
    blockDeviceMapping: [{ deviceName: '/dev/sda1', ebs: { volumeId: id('vol'), ...attached } }],
    virtualizationType: 'hvm',
    clientToken: '3f0c1a52-7b1e-4c59-9d0a-6e2f8b4d7c13',
    tagSet: Object.entries(tags).map(([key, value]) => ({ key, value })),
    hypervisor: 'xen',
    networkInterfaceSet: [
      {
        networkInterfaceId: id('eni'),
        ...network,
        description: '',
        ownerId,
        status: 'in-use',
        macAddress: '0a:1b:2c:3d:4e:5f',
        attachment: { attachmentId: id('eni-attach'), deviceIndex: 0, networkCardIndex: 0, ...attached },
        privateIpAddressesSet: [{ ...address, primary: true }],
        ipv6AddressesSet: '',
        interfaceType: 'interface',
        operator: { managed: false },
      },
    ],
    iamInstanceProfile: { arn: `arn:aws:iam::${ownerId}:instance-profile/gpu-dev`, id: 'AIPAEXAMPLEEXAMPLE123' },
    ebsOptimized: true,
    enaSupport: true,
    cpuOptions: { coreCount: 2, threadsPerCore: 2 },
    capacityReservationSpecification: { capacityReservationPreference: 'open' },
    hibernationOptions: { configured: false },
    enclaveOptions: { enabled: false },
    metadataOptions: {
      state: 'applied',
      httpTokens: 'required',
      httpPutResponseHopLimit: 2,
      httpEndpoint: 'enabled',
      httpProtocolIpv6: 'disabled',
      instanceMetadataTags: 'disabled',
    },
    maintenanceOptions: { autoRecovery: 'default' },
    currentInstanceBootMode: 'uefi',
    platformDetails: 'Linux/UNIX',
    usageOperation: 'RunInstances',
    usageOperationUpdateTime: time,
    privateDnsNameOptions: { hostnameType: 'ip-name', enableResourceNameDnsARecord: false },
    operator: { managed: false },
  };
  return { reservationId: id('r'), ownerId, groupSet: '', instancesSet: [instance] };
}

export const instancesReply = (count, nextToken) =>
  xml({
    DescribeInstancesResponse: { reservationSet: Array.from({ length: count }, (_, n) => reservation(n)), nextToken },
  });

export const INSTANCE_TYPES_REPLY = xml({
  DescribeInstanceTypesResponse: { instanceTypeSet: [{ instanceType: 'g5.xlarge', instanceStorageSupported: true }] },
});
