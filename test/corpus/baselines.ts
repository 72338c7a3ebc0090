// What two simpler rules would have done with the very readings that lastcall took.
import { counterSignals } from '../../shared/machines/counters.ts';
import { sessionSignal } from '../../shared/machines/signals.ts';
import { resolvePolicy } from '../../shared/model/policy.ts';

const policy = resolvePolicy();

/** A percentage needs a size. This is that of the smaller GPU instances. */
const CORES = 8;

/** Looks are an hour or more apart, so the second idle one in a row warns and the third stops. */
const LOOKS_TO_STOP = 3;

/** Over the stretch since the look before, or within the pair of a first look. */
export function coresUsed({ samples }, previous) {
  const [from, to] = [previous?.samples.at(-1) ?? samples[0], samples.at(-1)];
  return (to?.cpuSeconds - from?.cpuSeconds) / (to?.uptimeSeconds - from?.uptimeSeconds);
}

function isUnderThresholds(observation, previous) {
  const { samples, gpu } = observation;
  if (samples.length === 0 || !gpu || gpu.unread) return false;
  const context = { policy, previous: previous && { sample: previous.samples.at(-1) } };
  const { signals, unseenSeconds } = counterSignals(observation, context);
  return (
    gpu.gpus.every(({ percent }) => percent <= policy.busyAbove.gpuPercent) &&
    [...signals, sessionSignal(samples.at(-1), unseenSeconds, policy)].every(
      ({ state, wantsPair }) => state === 'low' || wantsPair,
    )
  );
}

const stops = (isIdle) => (looks) =>
  looks
    .map((look, index) => (isIdle(look, looks[index - 1]) ? 'i' : '-'))
    .join('')
    .includes('i'.repeat(LOOKS_TO_STOP));

export const BASELINES = {
  'thresholds alone': stops(isUnderThresholds),
  'CPU under 5%': stops((look, previous) => coresUsed(look, previous) < 0.05 * CORES),
};
