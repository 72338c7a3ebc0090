// What a cloud's folder may build its `VmCloud` from.
import pLimit from 'p-limit';
import type { Deadline } from '../../model/deadline.ts';
import type { Target } from '../../model/target.ts';
import { allPages } from '../../transport/http.ts';
import type { Answer, VmCloud, VmPage, VmRef } from './cloud.ts';
import { explain } from './vm.ts';

/** Makes `describe` or `witnesses` of a call about one machine, whose failure then spoils no other's answer. */
export function askingEach<Value>(
  cloud: Pick<VmCloud, 'fault'>,
  atOnce: number,
  ask: (vm: VmRef, deadline: Deadline) => Promise<Value | undefined>,
) {
  return async (region: string, ids: string[], deadline: Deadline) => {
    const answerFor = (id: string): Promise<Answer<Value>> =>
      ask({ region, id }, deadline).then(
        (value) => ({ value }),
        (error: unknown) => ({ failure: explain(cloud, error) }),
      );
    return new Map(await pLimit(atOnce).map(ids, async (id) => [id, await answerFor(id)] as const));
  };
}

/** Reads every page, and gives them as one. An empty page may still have a next. */
export async function everyPage<V>(read: (token: string | undefined) => Promise<VmPage<V>>) {
  const pages = await allPages(read);
  return { vms: pages.flatMap(({ vms }) => vms), unreadable: pages.flatMap(({ unreadable = [] }) => unreadable) };
}

/** As the clouds' price lists count them. */
export const HOURS_A_MONTH = 730;

/** What goes on billing, in words that read right after either action. `reserved` is capacity that is paid for anyway. */
export function lastingBills(
  disks: { name: string; goesWithIt: boolean | undefined }[],
  addresses: string[],
  reserved: string | undefined,
): Pick<Target, 'stillBills' | 'paidAnyway'> {
  const lasting = disks.map(
    ({ name, goesWithIt }) => `${name} (${goesWithIt ? 'unless' : 'even if'} it is terminated)`,
  );
  const stillBills = [...lasting, ...addresses];
  return reserved ? { stillBills: [...stillBills, `${reserved}, at the full rate`], paidAnyway: true } : { stillBills };
}
