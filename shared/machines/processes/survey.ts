// Would anything be interrupted? The processes' half of a verdict.
import { entryIn, sumBy } from '../../model/collections.ts';
import type { AssessContext, Assessment, Work } from '../../model/observation.ts';
import { counted } from '../../model/text.ts';
import { formatDuration, type Instant, MINUTE, SECOND } from '../../model/time.ts';
import { type Running, TERMINAL_CLOCK_STEP_SECONDS, type Testimony } from '../observation.ts';
import { listed, type Marks, type Signal, unread } from '../signals.ts';
import { type BackgroundCpu, backgroundCpu } from './background-cpu.ts';
import { dependants } from './clients.ts';
import { shortened } from './command.ts';
import { restartsOf } from './restarts.ts';
import { type Named, type Sorted, sortProcesses } from './sort.ts';

interface Survey {
  sorted: Sorted;
  signals: Signal[];
  backgroundCpu?: BackgroundCpu;
  findings: Pick<Assessment, 'work' | 'moreWork' | 'workReason' | 'closes' | 'objections' | 'notice'>;
  marks: Marks;
}

// These keep a heartbeat small, however many processes there are.
export const MOST_WORK = 6;
const MOST_NAMED = 3;
const MOST_CLOSES = 4;

const CAUSE = 'processes unread';

/** `context.previous` has to be of the same boot. */
export function surveyProcesses(
  running: Running | undefined,
  testimonies: Testimony[],
  context: AssessContext,
  inputAgeSeconds = Infinity,
): Survey {
  const { now, policy, previous } = context;
  if (!running) {
    const sorted = { all: [], work: [], background: [] };
    return { sorted, signals: [unread(CAUSE, 'its processes were not read')], findings: {}, marks: {} };
  }
  const { uptimeSeconds } = running;
  const earlier = previous?.marks ?? {};
  const { listedAt } = earlier;
  const sorted = sortProcesses(running, testimonies, policy.background);
  const cpu = backgroundCpu(running, sorted, listedAt, earlier);
  const wasTypedIn = inputAgeSeconds <= (uptimeSeconds ?? NaN) - (listedAt ?? NaN) + TERMINAL_CLOCK_STEP_SECONDS;
  const loops = loopsAtPrompts(sorted, wasTypedIn ? {} : earlier);
  const restarts = restartsOf(running, sorted, listedAt, earlier, context);
  const { uses, marks: useMarks } = dependants(running, sorted, now, earlier);
  const work = [
    ...listWork([...sorted.work, ...loops.shells], uptimeSeconds, now),
    ...restarts.waiting.map((program) => ({ program, user: 'systemd', since: now })),
  ];

  const workReason = work.length > 0 ? describe(work, now) : undefined;
  const signals: Signal[] = [
    ...(workReason ? [{ state: 'alive', text: workReason } as const] : []),
    ...testimonies.flatMap((testimony) => testimonySignal(testimony, sorted)),
    ...uses.map((text) => ({ state: 'alive', text }) as const),
    ...(running.hasAtJob ? [{ state: 'alive', text: 'a job is queued with at' } as const] : []),
    ...(running.unread ? [unread(CAUSE, `its processes could not all be read: ${running.unread}`)] : []),
    ...(running.unread || running.ports ? [] : [unread('connections unread', 'its connections could not be read')]),
  ];
  const closes = closesOf(sorted, testimonies);
  const message = `Others depend on it: ${uses[0]}. Move them elsewhere first.`;
  return {
    sorted,
    signals,
    backgroundCpu: cpu,
    findings: {
      work: running.unread && work.length === 0 ? undefined : work.slice(0, MOST_WORK),
      moreWork: work.length > MOST_WORK ? work.length - MOST_WORK : undefined,
      workReason,
      closes: closes.length > 0 ? closes : undefined,
      objections: uses.length > 0 ? [{ code: 'in-use', message }] : running.ports && [],
      notice: restarts.notice,
    },
    marks: {
      ...(uptimeSeconds !== undefined && { listedAt: uptimeSeconds }),
      ...cpu.marks,
      ...loops.marks,
      ...restarts.marks,
      ...useMarks,
    },
  };
}

function testimonySignal(testimony: Testimony, { background }: Sorted): Signal[] {
  const { state, text, pids } = testimony;
  if (state === 'in-use' || state === 'unused') return [{ state: state === 'in-use' ? 'busy' : 'low', text }];
  const isAllNamed =
    pids.length > 0 && background.filter((each) => each.testimony === testimony).length === pids.length;
  return isAllNamed ? [] : [{ state: 'alive', text }];
}

/** A shell at its prompt never wakes by itself. One that does is running a loop that was typed there. */
function loopsAtPrompts({ all }: Sorted, earlier: Marks): { shells: Named[]; marks: Marks } {
  // One that is caught awake is work already. It is marked too, or the next look could take it for resting.
  const isAlone = ({ role, children }: Named) =>
    role === 'prompt' || role === 'wrapper' || (role === 'work' && children.length === 0);
  const prompts = all.filter(
    (shell) => isAlone(shell) && shell.command.shell === 'input' && shell.wakeups !== undefined && !shell.forked,
  );
  if (prompts.length === 0) return { shells: [], marks: {} };
  const marks = {
    prompts: sumBy(prompts, ({ pid }) => pid),
    promptWakeups: sumBy(prompts, ({ wakeups = 0 }) => wakeups),
  };
  const woke = marks.prompts === earlier.prompts && marks.promptWakeups !== earlier.promptWakeups;
  const busiest = woke ? prompts.sort((a, b) => (b.wakeups ?? 0) - (a.wakeups ?? 0)).slice(0, 1) : [];
  return { shells: busiest.filter(({ role }) => role !== 'work'), marks };
}

/** One entry for each program and user, those that have used the most CPU first. */
function listWork(processes: Named[], uptimeSeconds: number | undefined, now: Instant): Work[] {
  const programs = new Map<string, Work & { cpuSeconds: number }>();
  for (const process of processes.filter(isWorthNaming)) {
    const { program, cpu, startSeconds } = process;
    const user = shortened(process.user);
    const since = now - Math.max(0, Math.round((uptimeSeconds ?? 0) - startSeconds)) * SECOND;
    const entry = entryIn(programs, `${user} ${program}`, () => ({ program, user, since, cpuSeconds: 0 }));
    entry.since = Math.min(entry.since, since);
    entry.cpuSeconds += cpu.own;
  }
  return [...programs.values()]
    .sort((a, b) => b.cpuSeconds - a.cpuSeconds || a.since - b.since)
    .map(({ program, user, since }) => ({ program, user, since }));
}

/** A wrapper goes by what runs under it, and a script's `sleep` by the script. */
function isWorthNaming(process: Named): boolean {
  const { command, above, children } = process;
  if (command.program === 'sleep') return !(above?.role === 'work' && above.command.isScript && isWorthNaming(above));
  if (!process.isWrapper || !children.some(({ role }) => role === 'work')) return true;
  // A script that also holds up part of the machine, as a container's entry does, is not the job.
  return command.isScript && !children.some(({ role }) => role === 'runner');
}

function describe(work: Work[], now: Instant): string {
  const age = (since: Instant) =>
    formatDuration(now - since < MINUTE ? now - since : Math.floor((now - since) / MINUTE) * MINUTE);
  const named = work.slice(0, MOST_NAMED).map(({ program, user, since }) => `${program} (${user}, ${age(since)})`);
  const more = work.length - named.length;
  return `running: ${named.join(', ')}${more > 0 ? ` and ${counted(more, 'more program')}` : ''}`;
}

function closesOf({ background }: Sorted, testimonies: Testimony[]): string[] {
  const names = (test: (process: Named) => boolean) => background.filter(test).map(({ program }) => program);
  const shells = background.filter(
    ({ role, hasTerminal, forked }) => role === 'prompt' && hasTerminal && !forked,
  ).length;
  const viewers = names(({ role, hasTerminal, above }) => role === 'viewer' && hasTerminal && above?.role !== 'viewer');
  const closes = [
    ...testimonies.flatMap(({ state, closes }) => (state === 'unused' && closes) || []),
    ...names(({ program, role }) => role === 'runner' && /^(tmux|screen|zellij)$/.test(program)).map(
      (name) => `${name}'s sessions`,
    ),
    ...(shells > 0 ? [counted(shells, 'open shell')] : []),
    ...(viewers.length > 0 ? [listed(viewers)] : []),
  ];
  return [...new Set(closes)].slice(0, MOST_CLOSES);
}
