import { LRUCache } from 'lru-cache';
import { Deadline } from '../../model/deadline.ts';
import type { Secrets } from '../../model/secrets.ts';
import type { JumpHost } from '../../model/ssh.ts';
import type { Duration } from '../../model/time.ts';
import { Attempt } from './attempt.ts';
import { type Connection, type Credentials, logIn } from './connection.ts';
import { directPath, type Path, Resolver, streamWithin, tunnelPath } from './dial.ts';
import { jumpFailure, quoted, serverName, unseen } from './failure.ts';
import { Holdings, Jump, JumpPool, type JumpUse, type Opening } from './jump-pool.ts';
import { chooseFiles, Keyring, type Keys } from './keyring.ts';
import { ConnectionLimits } from './limits.ts';
import { KeyOffer } from './offer.ts';
import { hopsOf, type JumpChain, type JumpKeyPins, type SshRoute } from './port.ts';
import { algorithmOf, changedKey, KnownHostsFiles, pinnedTrust, type Trust } from './trust.ts';

/** Tells servers apart: the same address behind another jump host or tunnel is another server. */
export function serverId(route: Pick<SshRoute, 'host' | 'port' | 'jump' | 'tunnel'>): string {
  const { jump, tunnel } = route;
  if (jump) return `${serverId({ ...jump, tunnel })} > ${serverName(route).toLowerCase()}`;
  return tunnel ? `tunnel ${tunnel.name}` : serverName(route).toLowerCase();
}

/** The route whose target is the jump host. */
export function routeTo({ identityFiles, ...host }: JumpHost, route: JumpChain): SshRoute {
  const { identity, tags, knownHostsFile, tunnel } = route;
  const own = { ...identity, identityFiles: identityFiles ?? identity.identityFiles };
  const jump = host.jump && { ...host.jump, identityFiles: host.jump.identityFiles ?? identity.identityFiles };
  return { ...host, jump, identity: own, tags, knownHostsFile, tunnel };
}

/** Routes that would log in the same way at every hop have the same id. */
function loginId(route: SshRoute): string {
  const { user, identity, tags, knownHostsFile, jump } = route;
  const { files } = chooseFiles(identity.identityFiles, tags);
  const own = JSON.stringify([serverId(route), user, files, identity.passphrase, identity.agent, knownHostsFile]);
  return jump ? loginId(routeTo(jump, route)) + own : own;
}

const ACCOUNTS_KEPT = 10_000;
/** For this many timeouts, a jump host that stalled fails its targets without another try. */
const STALL_REMEMBERED = 3;
/** Opening a jump host waits in turn for its keys, its turn and its login, besides the hop before it. */
const WAITS_PER_HOP = 4;

/** Logs in to servers, directly or through the jump hosts that it keeps open. */
export class Hops {
  readonly keyring: Keyring;
  readonly limits = new ConnectionLimits();
  readonly #jumpKeys: JumpKeyPins;
  readonly #knownHosts = new KnownHostsFiles();
  readonly #resolver = new Resolver();
  readonly #pool = new JumpPool();
  readonly #acceptedKeys = new LRUCache<string, string>({ max: ACCOUNTS_KEPT });

  constructor(secrets: Secrets, jumpKeys: JumpKeyPins) {
    this.#jumpKeys = jumpKeys;
    this.keyring = new Keyring(secrets);
  }

  async trust(route: SshRoute, deadline: Deadline): Promise<Trust> {
    if (route.knownHostsFile === undefined) return pinnedTrust(serverName(route), route.hostKey);
    return this.#knownHosts.trust(route.knownHostsFile, route, deadline);
  }

  /** `hold` is given each jump connection that the login goes over, and must release it. */
  async logIn(
    route: SshRoute,
    attempt: Attempt,
    { keys, trust, verified }: Pick<Credentials, 'trust' | 'verified'> & { keys: Keys },
    hold: (use: JumpUse) => void,
  ): Promise<Connection> {
    const account = `${route.user}@${serverId(route)}`;
    const offer = new KeyOffer(route.user, keys, route.identity.agent, this.#acceptedKeys.get(account));
    const connection = await logIn(attempt, this.path(route, hold), { user: route.user, offer, trust, verified });
    if (offer.acceptedAfterOthers) this.#acceptedKeys.set(account, offer.acceptedAfterOthers);
    return connection;
  }

  useJump(host: JumpHost, behind: SshRoute, timeout: Duration, deadline: Deadline): Promise<JumpUse> {
    return this.useAsJump(routeTo(host, behind), timeout, deadline);
  }

  useAsJump(route: SshRoute, timeout: Duration, deadline: Deadline): Promise<JumpUse> {
    // Shared work must not end with the first caller's deadline. The pool ends it when the last caller has left.
    const shared = Deadline.after(deadline.clock, (hopsOf(route).length + 1) * WAITS_PER_HOP * timeout);
    return this.#pool.use(loginId(route), (opening) => this.#openJump(route, timeout, shared, opening), deadline);
  }

  close(): void {
    this.#pool.close();
    this.#resolver.close();
  }

  path(route: SshRoute, hold: (use: JumpUse) => void): Path {
    const { jump, tunnel } = route;
    if (!jump) return tunnel ? tunnelPath(tunnel) : directPath(route, this.#resolver);
    const nothing = `nothing came from ${serverName(route)} through jump host ${serverName(jump)}`;
    const noBanner = unseen('no answer through the jump host', `${nothing}; try ssh from there`);
    return {
      noBanner,
      open: async (attempt) => {
        attempt.phase = 'connect';
        attempt.otherCause ??= noBanner;
        const using = this.useJump(jump, route, attempt.timeout, attempt.deadline);
        using.then(hold, () => undefined);
        return streamWithin(attempt, (await attempt.within(using)).jump.forward(route));
      },
    };
  }

  async #openJump(route: SshRoute, timeout: Duration, deadline: Deadline, opening: Opening): Promise<Jump> {
    const server = serverName(route);
    const outer = new Holdings();
    try {
      if (route.jump) outer.hold(await this.useJump(route.jump, route, timeout, deadline));
      const connection = await this.#logInToJump(route, timeout, deadline, opening, outer);
      void connection.ended.then(() => outer.end());
      return new Jump(server, connection);
    } catch (error) {
      // The hop before may be the one that has gone dead.
      if (opening.failUntil !== undefined) void outer.jump?.answers(deadline.clock);
      outer.end();
      throw jumpFailure(server, error);
    }
  }

  async #logInToJump(route: SshRoute, timeout: Duration, deadline: Deadline, opening: Opening, { hold }: Holdings) {
    const server = serverName(route);
    // A pod comes back with a new key, and the API server vouches for what is at the end of its tunnel.
    const vouchedFor = route.tunnel !== undefined && route.jump === undefined;
    const preparing = deadline.atMost(timeout);
    const keys = await this.keyring.load(route.identity, route.tags, preparing);
    const trust = vouchedFor ? pinnedTrust(server, undefined) : await this.trust(route, preparing);
    const releaseTurn = await this.limits.handshake(serverId(route), deadline);
    const attempt = new Attempt(server, timeout, deadline);
    opening.abort = () => attempt.end();
    let otherKind: string | undefined;
    const pin = async (presented: string) => {
      const pinned = await this.#pin(presented, attempt);
      if (algorithmOf(pinned) !== algorithmOf(presented)) otherKind = pinned;
      if (pinned !== presented) throw changedKey(server, pinned, presented, server);
    };
    try {
      if (opening.closed) throw unseen('client closed', 'lastcall closed its connections');
      const verified = vouchedFor || route.knownHostsFile !== undefined ? undefined : pin;
      return await this.logIn(route, attempt, { keys, trust, verified }, hold).catch((error: unknown) => {
        if (otherKind === undefined) throw error;
        // It may only have gained a key that we prefer: ask for the kind that is pinned.
        return this.logIn(route, attempt, { keys, trust: pinnedTrust(server, otherKind, server) }, hold);
      });
    } finally {
      if (attempt.timedOut) opening.failUntil = deadline.clock.now() + STALL_REMEMBERED * timeout;
      attempt.end();
      releaseTurn();
    }
  }

  #pin(hostKey: string, attempt: Attempt): Promise<string> {
    const failed = (why: string) => unseen('store failed', `its host key could not be checked in the store: ${why}`);
    const pinning = this.#jumpKeys.pin(attempt.server, hostKey, attempt.deadline).catch((error: unknown) => {
      throw failed(quoted(error));
    });
    return attempt.waitOnOurSide(failed('no answer'), pinning);
  }
}
