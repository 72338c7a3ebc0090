// EC2's reads of instances, in the shapes that `VmCloud` asks for.
import { setImmediate } from 'node:timers/promises';
import type { Filter } from '@aws-sdk/client-ec2';
import pLimit from 'p-limit';
import { z } from 'zod';
import { chunks } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { unless } from '../../transport/aws.ts';
import type { Answer, VmCloud } from '../vm/cloud.ts';
import { everyPage } from '../vm/parts.ts';
import { type Account, explain, type Input, type Peek } from './account.ts';
import { type Ec2Vm, instanceSchema, toVm } from './instance.ts';
import { lookUp } from './lookup.ts';
import type { Ec2Config } from './schema.ts';
import { escapeWildcards, widened } from './wildcards.ts';

const INSTANCES_PER_PAGE = 250;
const IDS_PER_FILTER = 200;
const SECOND_READS_AT_ONCE = 4;

const replySchema = z.object({
  Reservations: z.array(
    z.object({ OwnerId: z.string(), Instances: z.array(z.looseObject({ InstanceId: z.string().optional() })) }),
  ),
  NextToken: z.string().optional(),
});

const check = z.object({ Status: z.string().optional() }).optional();
const statusesSchema = z.array(
  z.object({ InstanceId: z.string(), InstanceStatus: check, SystemStatus: check, AttachedEbsStatus: check }),
);

const inState = (...Values: string[]): Filter => ({ Name: 'instance-state-name', Values });

type Reads = Pick<VmCloud<Ec2Vm>, 'list' | 'tagged' | 'describe' | 'locate' | 'witnesses'>;

export function createReads(account: Account, config: Ec2Config): Reads {
  async function read(region: string, input: Input<'DescribeInstances'>, deadline: Deadline, peek?: Peek) {
    const reply = replySchema.safeParse(await account.call(region, 'DescribeInstances', input, deadline, peek));
    // The SDK takes any 200, such as a proxy's sign-in page, for a reply with nothing in it.
    if (!reply.success) throw new Error('the reply to ec2:DescribeInstances is not a list of instances');

    const vms: Ec2Vm[] = [];
    const unreadable: string[] = [];
    for (const { OwnerId, Instances } of reply.data.Reservations) {
      for (const described of Instances) {
        const { data, error } = instanceSchema.safeParse(described);
        const fields = error?.issues.map(({ path }) => path.join('.')).join(', ') ?? '';
        if (data) vms.push(toVm(data, OwnerId, region));
        else unreadable.push(`EC2 described ${described.InstanceId ?? 'an instance'} with no readable ${fields}`);
      }
    }
    return { vms, unreadable, nextToken: reply.data.NextToken === '' ? undefined : reply.data.NextToken };
  }

  const readPage = (
    region: string,
    Filters: Filter[],
    NextToken: string | undefined,
    deadline: Deadline,
    peek?: Peek,
  ) => read(region, { Filters, NextToken, MaxResults: INSTANCES_PER_PAGE }, deadline, peek);

  const readAll = (region: string, filters: Filter[], deadline: Deadline) =>
    everyPage((token) => readPage(region, filters, token, deadline));

  /** A second read, of another kind, for an instance that a filter did not find. */
  async function readAlone(region: string, id: string, deadline: Deadline): Promise<Answer<Ec2Vm>> {
    const page = await read(region, { InstanceIds: [id] }, deadline).catch(unless('InvalidInstanceID.NotFound'));
    return page?.unreadable[0] ? { failure: page.unreadable[0] } : { value: page?.vms[0] };
  }

  // Types are not among them, since EC2-compatible endpoints do not all take wildcards in those.
  const scopeFilters = [
    inState('pending', 'running', 'stopping', 'shutting-down'),
    ...Object.entries(config.tags).map(([key, patterns]) => ({ Name: `tag:${key}`, Values: patterns.map(widened) })),
  ];

  /** `following` is a guess at the next token, known before the page is read. Only the page's own token counts. */
  function ask(region: string, token: string | undefined, deadline: Deadline) {
    let guess: (token?: string) => void;
    const following = new Promise<string | undefined>((resolve) => (guess = resolve));
    const page = readPage(region, scopeFilters, token, deadline, async (body) => {
      guess(/<nextToken>([^<]+)</.exec(body.toString('latin1'))?.[1]);
      // Lets the next request leave, before the reading takes the thread.
      await setImmediate();
    });
    page.catch(() => guess());
    return { token, deadline, page, following };
  }
  const ahead = new Map<string, ReturnType<typeof ask>>();

  return {
    /** The SDK takes about half as long to read a page as EC2 to make one, so one page of each region is asked for ahead. */
    async list(region, token, deadline) {
      const early = ahead.get(region);
      ahead.delete(region);
      const isWanted = early && early.token === token && !early.deadline.expired;
      const { page, following } = isWanted ? early : ask(region, token, deadline);
      void following.then((next) => next && ahead.set(region, ask(region, next, deadline)));
      // An early request had less time, and may have spanned a pause between two invocations.
      return isWanted ? page.catch(() => ask(region, token, deadline).page) : page;
    },

    tagged(region, { key, value, endedToo }, deadline) {
      const tag = { Name: value === undefined ? 'tag-key' : `tag:${key}`, Values: [escapeWildcards(value ?? key)] };
      return readAll(region, endedToo ? [tag] : [tag, inState('pending', 'running')], deadline);
    },

    async describe(region, ids, deadline) {
      const limit = pLimit(SECOND_READS_AT_ONCE);
      const failed = (error: unknown) => ({ failure: explain(error) });
      const answers = chunks(ids, IDS_PER_FILTER).flatMap((Values) => {
        const batch = readAll(region, [{ Name: 'instance-id', Values }], deadline);
        const find = async (id: string): Promise<Answer<Ec2Vm>> => {
          const value = (await batch).vms.find((vm) => vm.id === id);
          return value ? { value } : limit(readAlone, region, id, deadline);
        };
        return Values.map(async (id) => [id, await find(id).catch(failed)] as const);
      });
      return new Map(await Promise.all(answers));
    },

    async locate({ kind, region = '', instanceId = '' }, deadline) {
      if (kind !== 'instance' || !config.regions.includes(region)) return [];
      const { vms } = await readAll(region, [{ Name: 'instance-id', Values: [instanceId] }], deadline);
      // A filter would take an id of `*` for every instance.
      return vms.filter(({ id }) => id === instanceId);
    },

    witnesses: (region, ids, deadline) =>
      lookUp(ids, async (InstanceIds) => {
        const reply = await account.call(region, 'DescribeInstanceStatus', { InstanceIds }, deadline);
        return statusesSchema.parse(reply['InstanceStatuses']).flatMap((one) => {
          const checks = {
            instance: one.InstanceStatus,
            system: one.SystemStatus,
            'attached EBS': one.AttachedEbsStatus,
          };
          const [impaired] = Object.entries(checks).find(([, result]) => result?.Status === 'impaired') ?? [];
          return impaired ? [[one.InstanceId, `EC2's ${impaired} status check is impaired`] as const] : [];
        });
      }),
  };
}
