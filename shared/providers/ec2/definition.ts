import { lacksKey, type ProviderDefinition } from '../definition.ts';
import { events } from './events.ts';
import { accountStatements, permissions } from './permissions.ts';
import { type Ec2Config, ec2Schema } from './schema.ts';

export const ec2: ProviderDefinition<Ec2Config> = {
  key: 'ec2',
  schema: ec2Schema,
  discover: async () => (await import('./discover.ts')).discover(),
  events,
  permissions,
  priceActions: ['pricing:GetProducts', 'ec2:DescribeSpotPriceHistory'],
  assumedRole: (config, scope) => ({ ...config, statements: accountStatements(config, scope) }),
  needsScopeKey: ({ instanceConnect }, { ssh }) => !instanceConnect || lacksKey(ssh.jump),
  keylessSetting: 'ec2.instanceConnect: true',

  async open(config, context, peers) {
    const { openEc2 } = await import('./provider.ts');
    return openEc2(config, context, peers);
  },

  deployChecks({ address }, { ssh }, { vpc }) {
    const unreachable = {
      private: `it probes private addresses, which Lambda cannot reach from outside a VPC. Deploy into a VPC, or set ssh.jump or ec2.address: public.`,
      ipv6: `it probes IPv6 addresses, which Lambda cannot reach from outside a dual-stack VPC. Deploy into one, or set ssh.jump.`,
    };
    return { refusals: [], warnings: vpc || ssh.jump || address === 'public' ? [] : [unreachable[address]] };
  },
};
