import type { Deadline } from '../../model/deadline.ts';
import type { MachineObservation } from '../../model/machine.ts';
import type { Look } from '../../model/provider.ts';
import type { Duration } from '../../model/time.ts';
import type { SshClient, SshRoute } from '../../transport/ssh/port.ts';
import { parseProbe } from './parse.ts';
import { PROBE_COMMAND, type ProbeOptions, probeScript } from './script.ts';

export interface ProbeSettings {
  /** One probe deadline, before the look's patience. */
  timeout: Duration;
  inPod?: boolean;
}

/** What to give both `probeScript` and `parseProbe` for this look. */
function probeOptions(look: Look, { timeout, inPod }: ProbeSettings): ProbeOptions {
  return { pair: look.pair, timeout: timeout * look.patience, inPod, progressFile: look.target.settings.progressFile };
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
    { command: PROBE_COMMAND.join(' '), stdin: probeScript(options), timeout: options.timeout },
    deadline,
  );
  return parseProbe(result, options);
}
