import type { Deadline } from '../../model/deadline.ts';
import type { Look } from '../../model/provider.ts';
import type { Duration } from '../../model/time.ts';
import type { SshClient, SshResult, SshRoute } from '../../transport/ssh/port.ts';
import type { MachineObservation } from '../observation.ts';
import { readBlocks } from './blocks.ts';
import { inAnyLogin } from './login.ts';
import { parseProbe } from './parse.ts';
import { type ProbeOptions, probeScript } from './script.ts';

export interface ProbeSettings {
  /** One probe deadline, before the look's patience. */
  timeout: Duration;
  inPod?: boolean;
}

/** What to give both `probeScript` and `parseProbe` for this look. */
function probeOptions(look: Look, { timeout, inPod }: ProbeSettings): ProbeOptions {
  return { pair: look.pair, timeout: timeout * look.patience, inPod, progressFile: look.target.settings.progressFile };
}

/** A user's start-up files run before the script, and what they start may keep the session open after it. */
function allowingForLogin({ failure, stdout }: SshResult): SshResult['failure'] {
  if (failure?.kind !== 'stalled' || !['exec', 'output', 'close'].includes(failure.phase)) return failure;
  if (!stdout.includes('@lastcall')) return { ...failure, inLogin: true };
  return readBlocks(stdout).has('end') ? undefined : failure;
}

/** Never rejects: whatever went wrong is the observation's `failure`. */
export async function probeMachine(
  ssh: SshClient,
  route: SshRoute,
  look: Look,
  settings: ProbeSettings,
  deadline: Deadline,
): Promise<MachineObservation> {
  const options = probeOptions(look, settings);
  const result = await ssh.run(
    { ...route, hostKey: look.hostKey ?? route.hostKey },
    inAnyLogin(`echo @lastcall began\n${probeScript(options)}`, options.timeout),
    deadline,
  );
  return parseProbe({ ...result, failure: allowingForLogin(result) }, options);
}
