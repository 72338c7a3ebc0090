import type { AssessContext, Assessment, Evidence, Sample } from '../model/observation.ts';
import type { ProbeFailure } from '../model/ssh.ts';
import { SECOND } from '../model/time.ts';
import { acceleratorSignals } from './accelerators.ts';
import { billingObjection } from './clouds.ts';
import { counterSignals } from './counters.ts';
import { keepOf, keepSignals } from './keep.ts';
import type { MachineObservation } from './observation.ts';
import { surveyProcesses } from './processes/survey.ts';
import { progressSignals, sessionSignal, type Marks, type Signal } from './signals.ts';
import { findStuckJob } from './stuck.ts';
import { testify } from './witnesses/testify.ts';

/** `idle` only if the whole probe arrived, every signal was read and is low, and nothing but background is alive. */
export function assessMachine(observation: MachineObservation, given: AssessContext): Assessment {
  const { samples, gpu, failure, witness, greeted } = observation;
  const last = samples.at(-1);
  if (!last) return { ...assessFailure(failure ?? NO_SAMPLE, witness), greeted };

  const context = withinBoot(samples, given);
  const { testimonies, marks } = testify(observation, context);
  const survey = surveyProcesses(observation.running, testimonies, context, last.inputAgeSeconds);
  const { signals: counters, restart, unseenSeconds } = counterSignals(observation, context, survey.backgroundCpu);
  const others = [sessionSignal(last, unseenSeconds, context.policy), ...progressSignals(last, unseenSeconds, context)];
  const { load, holding } = acceleratorSignals(gpu, survey.sorted, context.policy);
  const signals = [...counters, ...load, ...others, ...survey.signals, ...holding];
  const unreadKeeps = keepSignals(observation, context.policy);
  const weighed = weigh([...signals, ...unreadKeeps], observation);
  const flat = findStuckJob(observation, survey.sorted, [...counters, ...others], context);
  const billing = billingObjection(observation);
  // A pod's uptime is its node's.
  const uptime = context.target.kind === 'pod' ? undefined : last.uptimeSeconds;
  return {
    contact: 'answered',
    ...weighed,
    ...(weighed.verdict === 'busy' && unreadKeeps.length === 0 && flat.stuck),
    ...survey.findings,
    ...(billing && { objections: [billing, ...(survey.findings.objections ?? [])] }),
    keep: keepOf(observation, context),
    readings: signals.flatMap(({ reading }) => reading ?? []),
    evidence: evidenceOf(last, observation, context, { ...marks, ...survey.marks, ...flat.marks }),
    bootedAt: uptime === undefined ? undefined : Math.round(context.now - uptime * SECOND),
    restart: restart || undefined,
  };
}

/** What was seen before a reboot cannot be compared with. */
function withinBoot([first]: Sample[], context: AssessContext): AssessContext {
  const life = context.previous?.life;
  const isNew = first?.bootId !== undefined && life !== undefined && first.bootId !== life;
  return isNew ? { ...context, previous: undefined } : context;
}

const NO_SAMPLE: ProbeFailure = { kind: 'unseen', cause: 'cut-off output', message: 'the probe gave no sample' };

function weigh(signals: Signal[], { samples, failure, witness }: MachineObservation): Assessment {
  const said = (...states: Signal['state'][]) => [
    ...new Set(signals.filter(({ state }) => states.includes(state)).map(({ text }) => text)),
  ];
  // A deadlocked job spins its CPUs and GPUs, so only a person at a terminal outranks a stale progress file.
  if (said('stale').length > 0 && said('typing').length === 0)
    return { verdict: 'hung', reasons: said('stale'), witnessed: true };
  const work = said('busy', 'typing');
  if (work.length > 0) return { verdict: 'busy', reasons: [...work, ...said('alive').slice(0, 1)] };
  if (failure) return assessFailure(failure, witness);

  const unread = signals.filter((signal) => signal.state === 'unread');
  const cause = (unread.find(({ wantsPair }) => !wantsPair) ?? unread[0])?.cause;
  if (cause === undefined) {
    const alive = said('alive');
    return { verdict: alive.length > 0 ? 'quiet' : 'idle', reasons: [...alive, said('low').join(', ')] };
  }
  const wantsPair = samples.length < 2 && unread.some((signal) => signal.wantsPair);
  return { verdict: 'unknown', reasons: said('unread'), cause, wantsPair: wantsPair || undefined };
}

/** Only what the next look compares with. An unread boot id leaves the known one in place. */
function evidenceOf(
  last: Sample,
  { ownCpuSeconds }: MachineObservation,
  { previous }: AssessContext,
  marks: Marks,
): Evidence {
  const { bootId, uptimeSeconds, cpuSeconds, deniedCpuSeconds, networkBytes, diskBytes } = last;
  return {
    life: bootId ?? previous?.life,
    sample: { uptimeSeconds, cpuSeconds, deniedCpuSeconds, networkBytes, diskBytes },
    marks: { ...marks, ...(ownCpuSeconds && { scriptCpuSeconds: ownCpuSeconds.script }) },
  };
}

/** The verdict on a look that failed. `witness` is a second source that says the machine is unwell. */
function assessFailure(failure: ProbeFailure, witness: string | undefined): Assessment {
  const seconded = witness === undefined ? [] : [witness];
  const hung = (reason: string, contact: Assessment['contact']): Assessment => ({
    verdict: 'hung',
    reasons: [reason, ...seconded],
    contact,
    witnessed: witness !== undefined || undefined,
  });
  const unknown = (cause: string, reasons: string[], contact?: Assessment['contact']): Assessment => ({
    verdict: 'unknown',
    reasons,
    cause,
    contact,
  });
  switch (failure.kind) {
    case 'stalled': {
      if (witness || !failure.inLogin)
        return hung(`accepted the connection, then stalled in ${failure.phase}`, 'stalled');
      const reasons = [
        `accepted the key, then stalled in ${failure.phase} before the probe began`,
        "the login may be slow, or a shell's start-up file may prompt or start tmux; " +
          'raise ssh.timeout, or do that in interactive shells only',
      ];
      return unknown('stalled in the login or a start-up file', reasons, 'stalled');
    }
    case 'silent':
      if (witness) return hung(failure.message, failure.undialled ? undefined : 'silent');
      return unknown('no answer', [failure.message, 'no second witness says that it is down'], 'silent');
    case 'refused':
      return unknown('connection refused', [failure.message, ...seconded], 'refused');
    case 'unseen':
      return unknown(failure.cause, [failure.message, ...seconded]);
  }
}
