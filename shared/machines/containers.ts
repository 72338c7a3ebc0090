// A pod is as busy as the busiest of its containers, and idle only if each of them is.
import { uniqueBy } from '../model/collections.ts';
import type { AssessContext, Assessment, Verdict } from '../model/observation.ts';
import { assessMachine } from './assess.ts';
import { longestKeep } from './keep.ts';
import type { MachineObservation } from './observation.ts';

/** The first that any container has is the pod's. What is unread could be anything, so it comes before all but `busy`. */
const PRECEDENCE: Verdict[] = ['busy', 'unknown', 'stuck', 'quiet', 'hung', 'idle'];
const MOST_WORK = 6;

const FIX = 'Let lastcall look into it (exec-rbac.yaml), or add its name to policy.background if it never holds work.';

function assessContainer(name: string, observation: MachineObservation, context: AssessContext): Assessment {
  const { previous } = context;
  const own = previous?.containers?.[name];
  const { contact, ...assessment } = assessMachine(observation, {
    ...context,
    previous: previous && own && { ...own, at: previous.at },
  });
  const reasons = assessment.reasons.map((reason) => `in its container ${name}: ${reason}`);
  if (contact === 'answered') return { ...assessment, reasons };
  return { verdict: 'unknown', cause: 'other containers unread', reasons: [...reasons, FIX] };
}

/** As `assessMachine`, with whatever was seen in a pod's other containers. */
export function assessWithContainers(observation: MachineObservation, context: AssessContext): Assessment {
  const main = assessMachine(observation, context);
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
    keep: longestKeep(all),
    evidence: main.evidence && { ...main.evidence, containers },
    restart: all.some(({ restart }) => restart) || undefined,
    wantsPair: deciding.some(({ wantsPair }) => wantsPair) || undefined,
  };
}
