import type { WorkerPage } from './pages.ts';

export interface Surveyed extends WorkerPage {
  address: string;
  tasks: number;
}

const SHUFFLE = 'its cluster is in a peer-to-peer shuffle, which starts over if a worker leaves';

const sizeOf = ({ resources }: Surveyed) => [...resources.values()].reduce((sum, amount) => sum + amount, 0);

/** A task may ask for several resources at once, and all from one worker. */
const canStandIn = (one: Surveyed, other: Surveyed) =>
  [...other.resources].every(([name, amount]) => (one.resources.get(name) ?? 0) >= amount);

/**
 * By address, why a working cluster needs a worker that may have no task. The scheduler does not say which workers hold a
 * shuffle's shards, nor what its later tasks will ask for. So a shuffle keeps all, and each set of resources keeps one.
 */
export function needsOf(workers: Surveyed[], leaving: string[]): Map<string, string> {
  if (workers.some(({ shuffles }) => shuffles)) return new Map(workers.map(({ address }) => [address, SHUFFLE]));
  const suppliers = workers
    .filter((worker) => sizeOf(worker) > 0 && !leaving.includes(worker.address))
    .sort((a, b) => sizeOf(b) - sizeOf(a) || b.tasks - a.tasks || a.address.localeCompare(b.address));
  const kept: Surveyed[] = [];
  for (const worker of suppliers) if (!kept.some((keeper) => canStandIn(keeper, worker))) kept.push(worker);
  return new Map(
    kept.map(({ address, resources }) => {
      const supply = [...resources].map(([name, amount]) => `${name}=${amount}`).join(', ');
      return [address, `its cluster is working, and keeps it for the tasks that need ${supply}`];
    }),
  );
}
