// A pod is as busy as the busiest of its containers, and idle only if each of them is.
import { groupBy, uniqueBy } from '../model/collections.ts';
import type { AssessContext, Assessment, Verdict } from '../model/observation.ts';
import { assessMachine } from './assess.ts';
import type { CpuTime, MachineObservation, Process, Running } from './observation.ts';
import { above } from './signals.ts';

/** The first that any container has is the pod's. What is unread could be anything, so it comes before all but `busy`. */
const PRECEDENCE: Verdict[] = ['busy', 'unknown', 'stuck', 'quiet', 'hung', 'idle'];
const MOST_WORK = 6;
const CONTAINER_SHIM = /^(containerd-shim|conmon)/;

const FIX = 'Let lastcall look into it (exec-rbac.yaml), or add its name to policy.background if it never holds work.';

/** The processes of the containers that Docker or Podman runs in here. */
function nestedIn({ processes }: Running): Process[] {
  const children = groupBy(processes, ({ parent }) => parent);
  const nested = new Set(processes.filter(({ name }) => CONTAINER_SHIM.test(name)));
  // A set's iterator also visits what the loop adds.
  for (const { pid } of nested) for (const child of children.get(pid) ?? []) nested.add(child);
  return [...nested];
}

/** Docker in a privileged pod puts its containers outside the pod's cgroup, so their CPU shows only in their processes. */
function assessWithNested(observation: MachineObservation, context: AssessContext): Assessment {
  const assessment = assessMachine(observation, context);
  const { verdict, evidence } = assessment;
  const { running } = observation;
  const nested = running && context.target.kind === 'pod' ? nestedIn(running) : [];
  if (!evidence || running?.uptimeSeconds === undefined || nested.length === 0) return assessment;

  const { uptimeSeconds, earlierUptimeSeconds = NaN } = running;
  const { nestedCpuSeconds = NaN, nestedAt = NaN } = context.previous?.marks ?? {};
  const total = (times: (CpuTime | undefined)[]) =>
    times.reduce((sum, cpu) => sum + (cpu ? cpu.own + cpu.reaped : 0), 0);
  const seconds = total(nested.map(({ cpu }) => cpu));
  const rates = [
    (seconds - total(nested.map(({ earlierCpu }) => earlierCpu))) / (uptimeSeconds - earlierUptimeSeconds),
    (seconds - nestedCpuSeconds) / (uptimeSeconds - nestedAt),
  ];
  const cores = Math.max(0, ...rates.filter(Number.isFinite));
  const marks = { ...evidence.marks, nestedCpuSeconds: seconds, nestedAt: uptimeSeconds };
  const marked = { ...assessment, evidence: { ...evidence, marks } };
  const { cpuCores } = context.policy.busyAbove;
  if (verdict !== 'quiet' || cores <= cpuCores) return marked;
  return {
    ...marked,
    verdict: 'busy',
    reasons: [`CPU ${above(cores, cpuCores, ' cores')}, in the containers that it runs`],
  };
}

function assessContainer(name: string, observation: MachineObservation, context: AssessContext): Assessment {
  const { previous } = context;
  const own = previous?.containers?.[name];
  const { contact, ...assessment } = assessWithNested(observation, {
    ...context,
    previous: previous && own && { ...own, at: previous.at },
  });
  const reasons = assessment.reasons.map((reason) => `in its container ${name}: ${reason}`);
  if (contact === 'answered') return { ...assessment, reasons };
  return { verdict: 'unknown', cause: 'other containers unread', reasons: [...reasons, FIX] };
}

/** As `assessMachine`, with whatever was seen in a pod's other containers. */
export function assessWithContainers(observation: MachineObservation, context: AssessContext): Assessment {
  const main = assessWithNested(observation, context);
  // A dead node's containers cannot be read, and a stale progress file speaks for the whole pod.
  if (!observation.containers || main.witnessed) return main;
  const others = Object.entries(observation.containers).map(
    ([name, seen]) => [name, assessContainer(name, seen, context)] as const,
  );
  const all = [main, ...others.map(([, assessment]) => assessment)];
  const verdict = PRECEDENCE.find((each) => all.some((one) => one.verdict === each)) ?? main.verdict;
  const deciding = all.filter((one) => one.verdict === verdict);
  const work = uniqueBy(
    all.flatMap((one) => one.work ?? []),
    ({ program, user }) => `${program} ${user}`,
  );
  const moreWork = all.reduce((sum, one) => sum + (one.moreWork ?? 0), Math.max(0, work.length - MOST_WORK));
  const closes = [...new Set(all.flatMap((one) => one.closes ?? []))];
  const objections = all.some((one) => one.objections) ? all.flatMap((one) => one.objections ?? []) : undefined;
  const containers = Object.fromEntries(others.flatMap(([name, { evidence }]) => (evidence ? [[name, evidence]] : [])));
  return {
    ...main,
    verdict,
    reasons: deciding.flatMap(({ reasons }) => reasons),
    cause: deciding[0]?.cause,
    readings: deciding[0]?.readings,
    window: deciding[0]?.window,
    since: deciding[0]?.since,
    notice: all.find(({ notice }) => notice)?.notice,
    work: all.some((one) => one.work) ? work.slice(0, MOST_WORK) : undefined,
    moreWork: moreWork || undefined,
    closes: closes.length > 0 ? closes : undefined,
    objections,
    evidence: main.evidence && { ...main.evidence, containers },
    restart: all.some(({ restart }) => restart) || undefined,
    wantsPair: deciding.some(({ wantsPair }) => wantsPair) || undefined,
  };
}
