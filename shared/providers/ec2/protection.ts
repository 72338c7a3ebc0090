import { DescribeInstanceAttributeCommand } from '@aws-sdk/client-ec2';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { Ability, Target } from '../../model/target.ts';
import { blocked, lookupFailed } from './abilities.ts';
import { type Account, explain } from './account.ts';
import { detailOf } from './detail.ts';

const flagSchema = z.object({ Value: z.boolean() });

const PROTECTIONS = {
  stop: { Attribute: 'disableApiStop', field: 'DisableApiStop' },
  termination: { Attribute: 'disableApiTermination', field: 'DisableApiTermination' },
} as const;

/** Adds what a listing does not show. Stop protection bars both actions, and never falls to `ifCannotStop`. */
export async function withProtection(account: Account, target: Target, deadline: Deadline): Promise<Target> {
  const { region } = detailOf(target);

  async function barredBy(kind: keyof typeof PROTECTIONS): Promise<Ability | undefined> {
    const { Attribute, field } = PROTECTIONS[kind];
    const command = new DescribeInstanceAttributeCommand({ InstanceId: target.name, Attribute });
    const lift = `aws ec2 modify-instance-attribute --region ${region} --instance-id ${target.name} --no-disable-api-${kind}`;
    try {
      const reply = await account.call(region, 'DescribeInstanceAttribute', deadline, (ec2, send) =>
        ec2.send(command, send),
      );
      if (!flagSchema.parse(reply[field]).Value) return undefined;
      return blocked(
        'termination-protection',
        `It has ${kind} protection, which lastcall never lifts. To lift it: ${lift}`,
      );
    } catch (error) {
      return lookupFailed(`whether it has ${kind} protection`, explain(error));
    }
  }

  const [stopBar, terminationBar] = await Promise.all([barredBy('stop'), barredBy('termination')]);
  const unless = (bar: Ability | undefined, ability: Ability) =>
    'block' in ability && ability.block.code !== 'cannot-stop' ? ability : (bar ?? ability);
  const { stop, terminate } = target.abilities;
  return {
    ...target,
    abilities: { stop: unless(stopBar, stop), terminate: unless(stopBar ?? terminationBar, terminate) },
  };
}
