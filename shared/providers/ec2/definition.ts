import { join } from 'node:path';
import { shellWord } from '../../model/text.ts';
import { lacksKey, type ProviderDefinition } from '../definition.ts';
import { events } from './events.ts';
import { accountStatements, deployerPermissions, permissions } from './permissions.ts';
import { type Ec2Config, ec2Schema, roleAccountOf } from './schema.ts';

export const ec2: ProviderDefinition<Ec2Config> = {
  key: 'ec2',
  schema: ec2Schema,
  discover: async (_files, _folder, mayLogIn) => (await import('./discover.ts')).discover(mayLogIn),
  events,
  permissions,
  priceActions: ['pricing:GetProducts', 'ec2:DescribeSpotPriceHistory'],
  assumedRole: (config, scope) => ({ ...config, statements: accountStatements(config, scope) }),
  needsScopeKey: ({ probe, instanceConnect }, { ssh }) => probe === 'ssh' && (!instanceConnect || lacksKey(ssh.jump)),
  keylessSetting: 'ec2.probe: ssm, or ec2.instanceConnect: true',
  deployerPermissions,

  async provision(config, scope, deadline) {
    if (config.probe !== 'ssm') return;
    const { createDocument } = await import('./ssm/run-command.ts');
    await Promise.all(config.regions.map((region) => createDocument(config, scope, region, deadline)));
  },

  async provisionByHand(config, scope, folder) {
    if (config.probe !== 'ssm') return { files: {}, commands: [] };
    const { name, content } = (await import('./ssm/document.ts')).documentFor(scope);
    const [file, other] = [join(folder, `${name}.json`), roleAccountOf(config)];
    const commands = config.regions.flatMap((region) => [
      `aws ssm create-document --region ${region} --name ${name} --document-type Command --content ${shellWord(`file://${file}`)}`,
      ...(other
        ? [
            `aws ssm modify-document-permission --region ${region} --name ${name} --permission-type Share --account-ids-to-add ${other}`,
          ]
        : []),
    ]);
    return { files: { [file]: content }, commands };
  },
  open: async (...given) => (await import('./provider.ts')).openEc2(...given),
  deployChecks({ address, probe, instanceTypes }, { ssh }, { vpc }) {
    const anyType = `IAM cannot hold Run Command to instanceTypes, so the stack may probe instances of any type. Select by tags alone to prevent that.`;
    if (probe === 'ssm') return { refusals: [], warnings: instanceTypes ? [anyType] : [] };
    const unreachable = {
      private: `it probes private addresses, which Lambda cannot reach from outside a VPC. Deploy into a VPC, or set ssh.jump or ec2.address: public.`,
      ipv6: `it probes IPv6 addresses, which Lambda cannot reach from outside a dual-stack VPC. Deploy into one, or set ssh.jump.`,
    };
    return { refusals: [], warnings: vpc || ssh.jump || address === 'public' ? [] : [unreachable[address]] };
  },
};
