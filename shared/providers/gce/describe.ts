// Listing instances, and asking about known ones.
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import type { VmCloud, VmRef } from '../vm/cloud.ts';
import { askingEach, everyPage } from '../vm/parts.ts';
import { fault, type Google, unlessMissing } from './google.ts';
import { type GceVm, instanceSchema, pathOf, toVm } from './instance.ts';
import type { GceConfig } from './schema.ts';

/** Each instance comes with its metadata, whose scripts can run to 512 KB. */
const PAGE_SIZE = 50;
const CALLS_AT_ONCE = 8;
const CONSOLE_BYTES = 2048;

const warning = z.object({ code: z.string(), message: z.string().default('') }).optional();

const pageSchema = z
  .object({
    kind: z.string().optional(),
    items: z.record(z.string(), z.object({ instances: z.array(z.unknown()).default([]), warning })).optional(),
    unreachables: z.array(z.string()).default([]),
    warning,
    nextPageToken: z.string().optional(),
  })
  // Or any JSON would pass for an empty fleet.
  .refine(({ kind, items }) => items !== undefined || kind === 'compute#instanceAggregatedList');

const membersSchema = z.object({
  managedInstances: z.array(z.object({ instance: z.string().default('') })).default([]),
  nextPageToken: z.string().optional(),
});

const MEANS_MISSING = /^(UNREACHABLE|PARTIAL_SUCCESS|LIST_OVERHEAD_QUOTA_EXCEED)$/;
const PLAIN = /^[a-z][a-z\d_-]*$/;

/** It only narrows the listing, so whatever it cannot say for certain is left to the scope's own matching. */
function filterOf(labels: [key: string, values: (string | undefined)[]][]): string | undefined {
  const clauses = labels.flatMap(([key, [value = '', ...more]]) =>
    PLAIN.test(key) && PLAIN.test(value) && more.length === 0 ? `(labels.${key} = "${value}")` : [],
  );
  return clauses.join(' ') || undefined;
}

export function createReads({ compute }: Google, config: GceConfig) {
  async function readPage(
    project: string,
    filter: string | undefined,
    pageToken: string | undefined,
    deadline: Deadline,
  ) {
    const path = `/projects/${project}/aggregated/instances`;
    const query = { filter, pageToken, maxResults: PAGE_SIZE, returnPartialSuccess: true };
    const { body } = await compute.call({ what: 'compute.instances.list', path, query, reply: pageSchema }, deadline);
    const zones = Object.entries(body.items ?? {});
    const failed = [...zones, ['a zone', body] as const].filter(([, one]) =>
      MEANS_MISSING.test(one.warning?.code ?? ''),
    );
    const missing = new Set([...body.unreachables, ...failed.map(([zone]) => zone)]);
    const unreadable = [...missing].map((zone) => `${printable(zone)} could not be listed`);
    const vms: GceVm[] = [];
    for (const [zone, { instances }] of zones) {
      for (const { data, error } of instances.map((one) => instanceSchema.safeParse(one))) {
        if (data) vms.push(toVm(data, project));
        else
          unreadable.push(
            printable(`an instance in ${zone} has an unreadable ${error.issues[0]?.path.join('.') ?? ''}`),
          );
      }
    }
    return { vms, unreadable, nextToken: body.nextPageToken || undefined };
  }

  async function get(vm: VmRef, deadline: Deadline): Promise<GceVm | undefined> {
    const request = { what: 'compute.instances.get', path: pathOf(vm), reply: instanceSchema };
    const named = await compute.call(request, deadline).then(({ body }) => toVm(body, vm.region), unlessMissing);
    return named?.id === vm.id ? named : undefined;
  }

  /** A panic's last line, with nothing after it, is the one thing on a console that proves the kernel dead. */
  async function panicOf(vm: VmRef, deadline: Deadline): Promise<string | undefined> {
    const reply = z.object({ contents: z.string().default('') });
    const request = { path: `${pathOf(vm)}/serialPort`, query: { start: -CONSOLE_BYTES }, reply };
    const { body } = await compute.call({ what: 'compute.instances.getSerialPortOutput', ...request }, deadline);
    const lastLine = body.contents.trimEnd().split('\n').at(-1) ?? '';
    return lastLine.includes('---[ end Kernel panic') ? 'its serial console ends in a kernel panic' : undefined;
  }

  /** The URLs of its instances. A group that is gone has none, but only a refusal that names it says so. */
  async function membersOf(project: string, group: string, deadline: Deadline, pageToken?: string): Promise<string[]> {
    const path = `/projects/${project}/${group}/listManagedInstances`;
    const request = { method: 'POST', path, query: { pageToken }, reply: membersSchema } as const;
    const page = await compute
      .call({ what: 'compute.instanceGroupManagers.list', ...request }, deadline)
      .catch((error: unknown) => {
        if (!messageOf(error).includes(`${group}' was not found`)) throw error;
      });
    const { managedInstances = [], nextPageToken } = page?.body ?? {};
    const rest = nextPageToken ? await membersOf(project, group, deadline, nextPageToken) : [];
    return [...managedInstances.map(({ instance }) => instance), ...rest];
  }

  const selecting = filterOf(Object.entries(config.labels).map(([key, values]) => [key.toLowerCase(), values]));

  const reads = {
    list: (project, token, deadline) => readPage(project, selecting, token, deadline),
    tagged: (project, { key, value }, deadline) =>
      everyPage((token) => readPage(project, filterOf([[key, [value]]]), token, deadline)),
    describe: askingEach({ fault }, CALLS_AT_ONCE, get),
    witnesses: askingEach({ fault }, CALLS_AT_ONCE, panicOf),
    /** An instance that its group has abandoned still names it. One whose group cannot be asked stays blocked. */
    async inspect(project, vms, deadline) {
      const groups = [...new Set(vms.flatMap(({ creator }) => creator ?? []))];
      const ask = async (group: string) =>
        [group, await membersOf(project, group, deadline).catch(() => undefined)] as const;
      const members = new Map(await pLimit(CALLS_AT_ONCE).map(groups, ask));
      const isAbandoned = ({ creator = '', name = '' }: GceVm) =>
        members.get(creator)?.every((url) => !url.endsWith(`/${name}`));
      return vms.map((vm) => (isAbandoned(vm) ? { ...vm, manager: undefined } : vm));
    },
  } satisfies Partial<VmCloud<GceVm>>;
  return { get, reads };
}
