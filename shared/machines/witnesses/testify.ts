import { createHash } from 'node:crypto';
import { z } from 'zod';
import { entryIn, groupBy, sumBy } from '../../model/collections.ts';
import type { AssessContext } from '../../model/observation.ts';
import { SECOND } from '../../model/time.ts';
import type { MachineObservation, Process, Running, Testimony } from '../observation.ts';
import { count, excerpt, readLines } from '../probe/blocks.ts';
import type { Marks } from '../signals.ts';
import { WITNESSES } from './registry.ts';
import { commandLine, runs, type Statement, type Witness } from './witness.ts';

interface Answered {
  process: Process;
  ports: number[];
  statement: Statement;
}

/** A request to see that a server is up, or a keep-alive that fell just inside the interval. */
const STRAY_BYTES = 512;

/** Python leaves one beside any process that has ever used multiprocessing. */
const RESOURCE_TRACKER = /^\S+ (-\S+ )*-c from \S+\.resource_tracker import main/;

const COMMANDS = WITNESSES.map((witness) => ({ witness, pattern: new RegExp(witness.command) }));

/** What each application on the machine says of itself, and the marks by which the next look can tell that it was used. */
export function testify(
  { running, answers = {} }: MachineObservation,
  context: AssessContext,
): { testimonies: Testimony[]; marks: Marks } {
  const testimonies: Testimony[] = [];
  const marks: Marks = {};
  if (!running) return { testimonies, marks };
  const commands = running.processes.map(commandLine);
  for (const { witness, pattern } of COMMANDS) {
    const matching = running.processes.filter((_, index) => pattern.test(commands[index] ?? ''));
    const pids = new Set(matching.map(({ pid }) => pid));
    const answered: Answered[] = [];
    for (const process of matching.filter(({ parent }) => !pids.has(parent))) {
      const result = readAnswer(witness, process, answers[process.pid], running);
      if ('statement' in result) answered.push(result);
      else {
        const text = `${witness.name} could not be asked: ${result.why}`;
        testimonies.push({ state: 'unasked', pids: [process.pid], text });
      }
    }
    const own = marksOf(witness, answered);
    const change = compare(witness, answered, own, context);
    Object.assign(marks, own);
    testimonies.push(...answered.flatMap((one) => testimoniesOf(witness, one, change)));
  }
  return { testimonies, marks };
}

function readAnswer(
  witness: Witness,
  process: Process,
  said: string | undefined,
  running: Running,
): Answered | { why: string } {
  const forms = { ...witness.forms, port: z.tuple([count]), unasked: z.array(z.string()), end: z.tuple([]) };
  const answer = readLines(witness.ask === undefined ? 'end\n' : (said ?? ''), forms);
  const [refusal] = answer?.unasked ?? [];
  if (refusal) return { why: excerpt(refusal.join(' ')) };
  if (answer?.end.length === 0) return { why: 'it did not answer in time' };
  const statement = answer && witness.judge({ process, answer, running, under: (top) => under(top, running) });
  if (!answer || !statement) return { why: 'its answer does not show whether it is used' };
  const trackers = under(process, running).filter(runs(RESOURCE_TRACKER));
  const parts = [...(statement.parts ?? []), ...trackers];
  return { process, statement: { ...statement, parts }, ports: answer.port.flat() };
}

const childrenIn = new WeakMap<Running, Map<number, Process[]>>();

function under(top: Process, running: Running): Process[] {
  const children = entryIn(childrenIn, running, () => groupBy(running.processes, ({ parent }) => parent));
  // A set, since a pid that was used again while the list was read can make a loop.
  const family = new Set([top]);
  for (const { pid } of family) children.get(pid)?.forEach((child) => family.add(child));
  return [...family].slice(1);
}

const fingerprint = (value: unknown) => createHash('sha256').update(JSON.stringify(value)).digest().readUInt32BE();

/** At most three numbers for a kind of application, however many of them run. */
function marksOf({ id }: Witness, answered: Answered[]): Marks {
  const counted = answered.filter(({ statement }) => statement.counters).sort((a, b) => a.process.pid - b.process.pid);
  if (counted.length === 0) return {};
  const traffic = counted.flatMap(({ statement }) => statement.traffic ?? []);
  return {
    [`${id}.who`]: fingerprint(counted.map(({ process }) => [process.pid, process.startSeconds])),
    [`${id}.use`]: fingerprint(counted.map(({ statement }) => statement.counters)),
    ...(traffic.length > 0 && { [`${id}.bytes`]: sumBy(traffic, ({ bytes }) => bytes) }),
  };
}

type Change = 'used' | 'none' | 'new';

function compare({ id }: Witness, answered: Answered[], marks: Marks, { previous, now }: AssessContext): Change {
  const earlier = previous?.marks ?? {};
  const moved = (key: string) => Math.abs((marks[`${id}.${key}`] ?? 0) - (earlier[`${id}.${key}`] ?? 0));
  if (!previous || moved('who') > 0) return 'new';
  const idleRate = sumBy(answered, ({ statement }) => statement.traffic?.idleRate ?? 0);
  const idleBytes = STRAY_BYTES + (idleRate * (now - previous.at)) / SECOND;
  return moved('use') > 0 || moved('bytes') > idleBytes ? 'used' : 'none';
}

function testimoniesOf(witness: Witness, { process, ports, statement }: Answered, change: Change): Testimony[] {
  const { doing, holding, parts = [], computing = [], counters, closes } = statement;
  const pids = [...new Set([process, ...parts, ...computing].map(({ pid }) => pid))];
  const says = (state: Testimony['state'], words: string): Testimony => ({
    state,
    pids,
    ports,
    program: witness.name,
    text: `${witness.name} ${words}`,
  });
  if (doing) return [says('in-use', doing)];
  if (counters && change === 'used') return [says('in-use', `${witness.used ?? 'was used'} since the last check`)];
  if (holding) return [says('holding', holding)];
  if (counters && change === 'new' && !witness.knowsItsJobs) {
    return [says('holding', 'is new since the last check, so the next will show whether it is used')];
  }
  const unused = says('unused', 'is unused');
  const counted = computing.map(({ pid }) => pid);
  return [
    { ...unused, pids: pids.filter((pid) => !counted.includes(pid)), closes },
    ...(counted.length > 0 ? [{ ...unused, pids: counted, cpuCounts: true }] : []),
  ];
}
