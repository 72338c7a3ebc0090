import { SSH_PORT } from '../../config/address.ts';
import type { MachineObservation } from '../../machines/observation.ts';
import { probeMachine, tellTerminals } from '../../machines/probe/probe.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { NoObservation, Observation } from '../../model/observation.ts';
import type { ByTarget, Look } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { isLoopback } from '../../model/text.ts';
import { SECOND } from '../../model/time.ts';
import type { SshRoute } from '../../transport/ssh/port.ts';
import type { ProviderContext } from '../definition.ts';
import type { Account } from './account.ts';
import { detailOf } from './detail.ts';
import { createInstanceConnect } from './instance-connect.ts';
import { unsticking } from './instance.ts';
import type { Ec2Config } from './schema.ts';
import { askWitnesses } from './status-checks.ts';

/** SkyPilot, Ray and dstack all launch Ubuntu images by default. */
const USUAL_USER = 'ubuntu';
/** The failures that a status check can second. */
const MUTE = new Set(['silent', 'stalled']);
const STATUS_CHECK_TIME = 5 * SECOND;
/** Even when probes wait for their turn until the end. */
const KEPT_FOR_STATUS_CHECKS = 2 * SECOND;

/** Its ssh port is closing or closed, which must not be read as a hang. */
function onItsWayOut(target: Target): NoObservation | undefined {
  const { state, region } = detailOf(target);
  const fix = unsticking(state, region, target.name);
  return fix === undefined
    ? undefined
    : { kind: 'none', cause: `stuck in ${state}`, message: `it is ${state}. ${fix}` };
}

/**
 * Private addresses repeat across VPCs, so a login can succeed on a stranger, whose idleness must not end the target.
 * Only an emulator gives out loopback addresses, and then the machine that runs it answers for every instance.
 */
function anotherAnswered({ name }: Target, address: string, answered: string | undefined): NoObservation | undefined {
  if (answered === undefined || answered === name || isLoopback(address)) return undefined;
  const fix = 'give the network of this instance its own scope and ssh.jump, or set ec2.address: public';
  return {
    kind: 'none',
    cause: 'another instance answered',
    message: `${address} leads to ${answered} from here; ${fix}`,
  };
}

export function createObserver(account: Account, config: Ec2Config, { scope, ssh }: ProviderContext) {
  const { timeout, identityFiles, passphrase, agent, knownHostsFile, jump } = scope.ssh;
  const instanceConnect = config.instanceConnect ? createInstanceConnect(config) : undefined;
  const noAddress = {
    kind: 'unseen',
    cause: 'no address',
    message: `it has no ${config.address} address; give it one, or choose another with ec2.address`,
  } as const;

  function routeTo({ target, hostKey }: Pick<Look, 'target' | 'hostKey'>): SshRoute | undefined {
    const { address, region, tags } = detailOf(target);
    if (address === undefined) return undefined;
    const user = target.settings.sshUser ?? scope.ssh.user ?? USUAL_USER;
    return {
      host: address,
      port: target.settings.sshPort ?? scope.ssh.port ?? SSH_PORT,
      user,
      identity: { identityFiles, passphrase, agent },
      provisionKey:
        instanceConnect && ((deadline) => instanceConnect.push({ region, instanceId: target.name, user }, deadline)),
      tags,
      hostKey,
      knownHostsFile,
      jump,
    };
  }

  async function probe(look: Look, deadline: Deadline): Promise<Observation<MachineObservation>> {
    const leaving = onItsWayOut(look.target);
    if (leaving) return leaving;
    const route = routeTo(look);
    if (!route) return { kind: 'machine', samples: [], failure: noAddress };
    const observation = await probeMachine(ssh, route, look, { timeout }, deadline);
    return anotherAnswered(look.target, route.host, observation.instanceId) ?? observation;
  }

  return {
    routeTo,

    /** Pushing a key has a timeout of its own. */
    longestLook: timeout * (instanceConnect ? 2 : 1),

    async observe(looks: Look[], deadline: Deadline): Promise<ByTarget<Observation<MachineObservation>>> {
      const probing = deadline.leaving(Math.min(KEPT_FOR_STATUS_CHECKS, deadline.remaining / 4));
      const seen = await Promise.all(looks.map(async (look) => [look.target, await probe(look, probing)] as const));
      const mute = seen.filter(([, one]) => one.kind === 'machine' && MUTE.has(one.failure?.kind ?? ''));
      const witnesses = await askWitnesses(
        account,
        mute.map(([target]) => target),
        deadline.atMost(STATUS_CHECK_TIME),
      );

      return new Map(
        seen.map(([{ id }, observation]): [string, Observation<MachineObservation>] => {
          const answer = witnesses.get(id);
          if (!answer || observation.kind !== 'machine') return [id, observation];
          if ('value' in answer) return [id, { ...observation, witness: answer.value }];
          if (observation.failure?.kind !== 'silent') return [id, observation];
          const message = `${observation.failure.message}; its status checks could not be read: ${answer.failure}`;
          return [id, { ...observation, failure: { kind: 'silent', message } }];
        }),
      );
    },

    async tell(look: Look, text: string, deadline: Deadline): Promise<void> {
      const route = scope.ssh.warnTerminals && routeTo(look);
      if (route) await tellTerminals(ssh, route, text, timeout, deadline);
    },

    close: () => instanceConnect?.close(),
  };
}
