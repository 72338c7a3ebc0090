// The toy cloud's calls. Groups, settings, probing, confirming and `doctor` come from shared/providers/vm/.
import { z } from 'zod';
import type { Deadline } from '../../../shared/model/deadline.ts';
import { messageOf } from '../../../shared/model/errors.ts';
import type { Selection, Sent, Vm, VmCloud, VmRef } from '../../../shared/providers/vm/cloud.ts';

const machineSchema = z.object({
  id: z.string(),
  state: z.enum(['running', 'stopping', 'stopped']),
  labels: z.record(z.string(), z.string()),
  ip: z.string(),
  started: z.number(),
});
const pageSchema = z.object({ machines: z.array(machineSchema), next: z.string().optional() });

export function toyCloud(endpoint: string): VmCloud<Vm, Selection> {
  async function call(method: string, path: string, deadline: Deadline): Promise<unknown> {
    const reply = await fetch(`${endpoint}/${path}`, { method, signal: deadline.signal });
    if (!reply.ok) throw new Error(`the toy cloud answered ${method} ${path} with ${reply.status}`);
    return reply.json();
  }

  async function read(region: string, query: Record<string, string>, deadline: Deadline) {
    const page = pageSchema.parse(await call('GET', `${region}?${new URLSearchParams(query)}`, deadline));
    const vms = page.machines.map(({ id, state, labels, ip, started }): Vm => {
      return {
        id,
        region,
        account: 'toy',
        type: 'gpu',
        state,
        tags: labels,
        addresses: { public: ip },
        launchedAt: started,
      };
    });
    return { vms, nextToken: page.next };
  }

  async function send(action: string, { region, id }: VmRef, deadline: Deadline): Promise<Sent> {
    await call('POST', `${region}/${id}/${action}`, deadline);
    return { state: 'called' };
  }

  return {
    key: 'toy',
    // Its block is written in the shared terms.
    selectionOf: (block) => block,
    words: { vendor: 'Toy', service: 'The toy cloud', listing: 'machines.list', filters: 'tags' },
    // Its labels take no colon.
    spelling: { prefix: 'lastcall-' },
    readsLag: 0,

    list: (region, page = '0', deadline) => read(region, { page }, deadline),
    tagged: (region, { key }, deadline) => read(region, { label: key }, deadline),
    async describe(region, ids, deadline) {
      const { vms } = await read(region, { ids: ids.join() }, deadline);
      return new Map(vms.map((vm) => [vm.id, { value: vm }]));
    },
    stop: (vm, deadline) => send('stop', vm, deadline),
    terminate: (vm, deadline) => send('delete', vm, deadline),

    identify: async (deadline) => z.string().parse(await call('GET', 'me', deadline)),
    trials: [
      {
        name: 'machines.stop',
        on: 'instance',
        neededFor: 'stop',
        run: (vm, deadline) => send('may-stop', vm, deadline),
      },
    ],
    fault: (error) => ({ message: `${messageOf(error)}.` }),
  };
}
