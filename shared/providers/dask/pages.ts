import { Parser } from 'htmlparser2';
import { z } from 'zod';
import { printable } from '../../model/text.ts';
import { SECOND } from '../../model/time.ts';
import type { WorkerProcess } from './assess.ts';

/** `memoryLimit` is 0 for a worker that has none. */
export type ListedProcess = Omit<WorkerProcess, 'refusals'> & { memoryLimit: number };

interface Cell {
  text: string;
  /** The exact number behind a rounded text. */
  sort?: string;
}

const count = z.object({ text: z.string().regex(/^\d+$/) }).transform(({ text }) => Number(text));
const exact = z.object({ sort: z.string().optional() }).transform(({ sort }) => Number(sort) || 0);

const row = z
  .object({
    Worker: z.object({ text: z.string().regex(/^\w+:\/\/\S+$/) }),
    Processing: count,
    'In-memory': count,
    Memory: exact,
    'Last seen': exact,
  })
  .transform((cells): ListedProcess => ({
    address: cells.Worker.text,
    tasks: cells.Processing,
    results: cells['In-memory'],
    memoryLimit: cells.Memory,
    silentFor: cells['Last seen'] * SECOND,
  }));

/** Each table as rows of cells. Undefined if the page was cut off within one. */
function tablesIn(html: string): Cell[][][] | undefined {
  const tables: Cell[][][] = [];
  let cell: Cell | undefined;
  let closed = 0;
  new Parser({
    onopentag(tag, attributes) {
      if (tag === 'table') tables.push([]);
      const rows = tables.at(-1);
      if (tag === 'tr') rows?.push([]);
      if (tag === 'td' || tag === 'th') rows?.at(-1)?.push((cell = { text: '', sort: attributes['data-sort'] }));
    },
    ontext(text) {
      if (cell) cell.text += text;
    },
    onclosetag(tag, implied) {
      if (cell && (tag === 'td' || tag === 'th')) [cell.text, cell] = [cell.text.trim(), undefined];
      if (tag === 'table' && !implied) closed++;
    },
  }).end(html);
  return closed === tables.length ? tables : undefined;
}

/** The rows of each table that has this heading, with their cells by heading. */
function recordsUnder(heading: string, tables: Cell[][][] = []): Record<string, Cell | undefined>[][] {
  return tables
    .filter(([headings]) => headings?.some(({ text }) => text === heading))
    .map(([headings = [], ...body]) =>
      body.map((cells) => Object.fromEntries(headings.map(({ text }, column) => [text, cells[column]]))),
    );
}

/**
 * Reads /info/main/workers.html, the one page that gives the scheduler's own count of each worker's tasks. The counts
 * in /json/identity.json are as old as a worker's last heartbeat, and that page fails while tasks are finishing.
 * Undefined unless the whole table was understood.
 */
export function parseWorkerTable(html: string): ListedProcess[] | undefined {
  return z.array(row).safeParse(recordsUnder('Processing', tablesIn(html))[0]).data;
}

interface WorkerPage {
  /** It runs or holds a task of a peer-to-peer shuffle, of which there is one from the first shard to the last. */
  shuffles: boolean;
  resources: Map<string, number>;
}

const SHUFFLE_TASK = /(shuffle|rechunk|hash-join)-transfer-|shuffle-barrier-/;
const LONGEST_RESOURCE_NAME = 40;

const words = z.object({ text: z.string() }).transform((cell) => cell.text);
const resource = z
  .object({ Resource: words, Total: words.transform(Number).pipe(z.number()) })
  .transform(({ Resource, Total }) => [printable(Resource).slice(0, LONGEST_RESOURCE_NAME), Total] as const);

/** Reads /info/worker/ADDRESS.html. It has a table of results and one of tasks, and one of resources if there are any. */
export function parseWorkerPage(html: string): WorkerPage | undefined {
  const tables = tablesIn(html);
  const tasks = recordsUnder('Task', tables);
  const resources = z.array(resource).safeParse(recordsUnder('Resource', tables).flat()).data;
  if (tasks.length < 2 || !resources) return undefined;
  const shuffles = tasks.flat().some((cells) => SHUFFLE_TASK.test(cells['Task']?.text ?? ''));
  return { shuffles, resources: new Map(resources) };
}

/** From /info/main/logs.html: an address for each time that the scheduler refused to retire its worker. */
export function parseRefusals(html: string): string[] {
  let text = '';
  new Parser({ ontext: (part) => (text += part) }).end(html);
  return [...text.matchAll(/Could not retire worker '([^'\s]+)'/g)].flatMap(([, address]) => address ?? []);
}

export interface Snapshot {
  processes: ListedProcess[];
  queued: boolean;
  /** Of all results, replicas included. */
  bytes: number;
}

export const countsReply = z.object({
  tasks: z.number(),
  processing: z.number(),
  waiting: z.number(),
  memory: z.number(),
  released: z.number(),
  erred: z.number(),
  unrunnable: z.number(),
  workers: z.number(),
  desired_workers: z.number(),
  bytes: z.number(),
});

export type Counts = z.infer<typeof countsReply>;

export function snapshotOf(counts: Counts, processes: ListedProcess[]): Snapshot {
  // The reply has no count of queued tasks, so they are what the other states leave over.
  const ready = counts.tasks - counts.processing - counts.waiting - counts.memory - counts.released - counts.erred;
  const queued = ready > 0 || counts.unrunnable > 0 || counts.desired_workers > counts.workers;
  return { processes, queued, bytes: counts.bytes };
}

interface Surveyed extends WorkerPage {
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
