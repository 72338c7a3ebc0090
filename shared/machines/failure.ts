import type { Assessment } from '../model/observation.ts';
import type { ProbeFailure } from '../model/ssh.ts';

/** The verdict on a look that failed. `witness` is a second source that says the machine is unwell. */
export function assessFailure(failure: ProbeFailure, witness: string | undefined): Assessment {
  const seconded = witness === undefined ? [] : [witness];
  const hung = (reason: string, contact: Assessment['contact']): Assessment => ({
    verdict: 'hung',
    reasons: [reason, ...seconded],
    contact,
    witnessed: witness !== undefined || undefined,
  });
  switch (failure.kind) {
    case 'stalled':
      if (witness || !failure.inLogin) {
        return hung(`accepted the connection, then stalled in ${failure.phase}`, 'stalled');
      }
      return {
        verdict: 'unknown',
        reasons: [
          `accepted the key, then stalled in ${failure.phase} before the probe began`,
          "the login may be slow, or a shell's start-up file may prompt or start tmux; " +
            'raise ssh.timeout, or do that in interactive shells only',
        ],
        cause: 'stalled in the login or a start-up file',
        contact: 'stalled',
      };
    case 'silent':
      if (witness) return hung(failure.message, 'silent');
      return {
        verdict: 'unknown',
        reasons: [failure.message, 'no second witness says that it is down'],
        cause: 'no answer',
        contact: 'silent',
      };
    case 'refused':
      return {
        verdict: 'unknown',
        reasons: [failure.message, ...seconded],
        cause: 'connection refused',
        contact: 'refused',
      };
    case 'unseen':
      return { verdict: 'unknown', reasons: [failure.message, ...seconded], cause: failure.cause };
  }
}
