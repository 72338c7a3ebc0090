import { messageOf } from '../../model/errors.ts';
import type { ProbeFailure, SshAddress } from '../../model/ssh.ts';
import { quote } from '../http.ts';

/** Carries a classified failure up to `run`, which returns it. */
export class SshFailure extends Error {
  override readonly name = 'SshFailure';
  readonly failure: ProbeFailure;

  constructor(failure: ProbeFailure) {
    super(failure.kind === 'stalled' ? `stalled in ${failure.phase}` : failure.message);
    this.failure = failure;
  }
}

/** Alerts group by `cause`, so it never holds a host's name. */
export function unseen(cause: string, message: string): SshFailure {
  return new SshFailure({ kind: 'unseen', cause, message });
}

export function noTimeLeft(doing: string): SshFailure {
  return unseen('no time left', `the check ran out of time ${doing}; the next sweep looks again`);
}

/** An error's text, which a server may have chosen. */
export const quoted = (error: unknown) => quote(messageOf(error), 200);

export function failureOf(error: unknown): ProbeFailure {
  return (error instanceof SshFailure ? error : unseen('ssh error', quoted(error))).failure;
}

export type Address = Pick<SshAddress, 'host' | 'port'>;

export function serverName({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export function refused(server: string): SshFailure {
  const message = `${server} refused the connection; check the port, and that sshd is running`;
  return new SshFailure({ kind: 'refused', message });
}

export function silent(server: string, detail: string): SshFailure {
  const message = `${server} did not answer (${detail}); check that it is on, and that its firewall admits lastcall`;
  return new SshFailure({ kind: 'silent', message });
}

/** Only what the far end did, or failed to do, is evidence. Every other error is this machine's. */
export function connectFailure(server: string, error: Error): SshFailure {
  const { errors = [error] } = error as { errors?: Error[] };
  const codes = errors.map((each: NodeJS.ErrnoException) => each.code);
  const has = (...wanted: string[]) => codes.find((code) => code !== undefined && wanted.includes(code));
  if (has('ECONNREFUSED')) return refused(server);
  if (has('EMFILE', 'ENFILE')) {
    return unseen('too many open files', `lastcall had no file descriptor left for ${server}; raise its ulimit -n`);
  }
  const unanswered = has('EHOSTUNREACH', 'EHOSTDOWN', 'ETIMEDOUT');
  if (unanswered) return silent(server, unanswered);
  if (has('ENETUNREACH', 'ENETDOWN', 'EADDRNOTAVAIL', 'EAFNOSUPPORT')) {
    return unseen('no route', `lastcall has no route to ${server}; run it inside that network, or set ssh.jump`);
  }
  return unseen('cannot connect', `lastcall could not connect to ${server}: ${quoted(errors[0])}`);
}

/** It names a jump host as the cause already. */
export class JumpFailure extends SshFailure {
  constructor(cause: string, message: string) {
    super({ kind: 'unseen', cause, message });
  }
}

// RFC 4254, section 5.1.
const ADMINISTRATIVELY_PROHIBITED = 1;
const CONNECT_FAILED = 2;

/** What a jump host's answer to a forwarding request says about the server behind it. */
export function forwardFailure(server: string, jump: string, error: Error & { reason?: unknown }): SshFailure {
  const said = quoted(error).replace('(SSH) Channel open failure: ', '');
  if (error.reason === ADMINISTRATIVELY_PROHIBITED) {
    const fix = 'allow it with AllowTcpForwarding and PermitOpen';
    return new JumpFailure('jump host forbids forwarding', `jump host ${jump} will not forward to ${server}; ${fix}`);
  }
  if (error.reason === CONNECT_FAILED) {
    if (/connection refused/i.test(said)) return refused(server);
    if (/timed out|no route to host|host is (down|unreachable)/i.test(said)) return silent(server, `${jump}: ${said}`);
  }
  const message = `jump host ${jump} could not reach ${server} (${said}); check the name and the route from there`;
  return new JumpFailure('jump host cannot reach the target', message);
}

/** However a jump host fails, that says nothing about the target. */
export function jumpFailure(server: string, error: unknown): SshFailure {
  if (error instanceof JumpFailure) return error;
  const failure = failureOf(error);
  if (failure.kind === 'stalled') {
    return new JumpFailure('jump host stalled', `jump host ${server} stalled in ${failure.phase}; check that machine`);
  }
  if (failure.kind !== 'unseen') return new JumpFailure('jump host unreachable', `jump host ${failure.message}`);
  return new JumpFailure(`jump host: ${failure.cause}`, `jump host ${server}: ${failure.message}`);
}
