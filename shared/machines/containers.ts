// A pod is as busy as the busiest of its containers, and idle only if each of them is.
import { sumBy, uniqueBy } from '../model/collections.ts';
import type { AssessContext, Assessment, Verdict } from '../model/observation.ts';
import { assessMachine } from './assess.ts';
import { longestKeep } from './keep.ts';
import type { MachineObservation } from './observation.ts';
import { MOST_WORK } from './processes/survey.ts';

/** The first that any container has is the pod's. What is unread could be anything, so it comes before all but `busy`. */
const PRECEDENCE: Verdict[] = ['busy', 'unknown', 'stuck', 'quiet', 'hung', 'idle'];
const MOST_EXPLAINED = 4;

type Containers = Record<string, MachineObservation>;

interface IfUnread {
  cause: string;
  fix: string;
}

const OTHERS_UNREAD = {
  cause: 'other containers unread',
  fix: 'Let lastcall look into it (exec-rbac.yaml), or add its name to policy.background if it never holds work.',
};

/** Each is named `CONTAINER`, or `POD/CONTAINER`. */
function assessEach(containers: Containers, context: AssessContext, { cause, fix }: IfUnread) {
  const { previous } = context;
  const assessed = Object.entries(containers).map(([name, observation]): [string, Assessment] => {
    const own = previous?.containers?.[name];
    const assessment = assessMachine(observation, {
      ...context,
      previous: previous && own && { ...own, at: previous.at },
    });
    const reasons = assessment.reasons.map((reason) => `in its container ${name}: ${reason}`);
    if (assessment.contact === 'answered') return [name, { ...assessment, reasons }];
    return [name, { verdict: 'unknown', cause, reasons: [...reasons, fix] }];
  });
  const evidence = Object.fromEntries(
    assessed.flatMap(([name, each]) => (each.evidence ? [[name, each.evidence]] : [])),
  );
  return { all: assessed.map(([, assessment]) => assessment), evidence };
}

/** As `assessMachine`, with whatever was seen in a pod's other containers. */
export function assessWithContainers(observation: MachineObservation, context: AssessContext): Assessment {
  const main = assessMachine(observation, context);
  // A dead node's containers cannot be read, and a stale progress file speaks for the whole pod.
  if (!observation.containers || main.witnessed) return main;
  const { all, evidence: containers } = assessEach(observation.containers, context, OTHERS_UNREAD);
  return { ...main, ...together([main, ...all]), evidence: main.evidence && { ...main.evidence, containers } };
}

/** For the containers of several pods, of which none speaks for the others. */
export function assessContainers(containers: Containers, context: AssessContext, ifUnread: IfUnread): Assessment {
  const { all, evidence } = assessEach(containers, context, ifUnread);
  const contact = all.find((one) => one.contact)?.contact;
  return { ...together(all), contact, evidence: { containers: evidence } };
}

function together(all: Assessment[]): Assessment {
  const verdict = PRECEDENCE.find((each) => all.some((one) => one.verdict === each)) ?? 'unknown';
  const deciding = all.filter((one) => one.verdict === verdict);
  const work = uniqueBy(
    all.flatMap((one) => one.work ?? []),
    ({ program, user }) => `${program} ${user}`,
  );
  const moreWork = sumBy(all, (one) => one.moreWork ?? 0) + Math.max(0, work.length - MOST_WORK);
  const closes = [...new Set(all.flatMap((one) => one.closes ?? []))];
  const objections = all.some((one) => one.objections) ? all.flatMap((one) => one.objections ?? []) : undefined;
  return {
    verdict,
    reasons: [...new Set(deciding.slice(0, MOST_EXPLAINED).flatMap(({ reasons }) => reasons))],
    witnessed: deciding[0]?.witnessed,
    cause: deciding[0]?.cause,
    readings: deciding[0]?.readings,
    window: deciding[0]?.window,
    since: deciding.map(({ since }) => since).toSorted((one = 0, other = 0) => other - one)[0],
    notice: all.find(({ notice }) => notice)?.notice,
    work: all.some((one) => one.work) ? work.slice(0, MOST_WORK) : undefined,
    moreWork: moreWork || undefined,
    closes: closes.length > 0 ? closes : undefined,
    objections,
    keep: longestKeep(all),
    restart: all.some(({ restart }) => restart) || undefined,
    wantsPair: deciding.some(({ wantsPair }) => wantsPair) || undefined,
  };
}
