import { join } from 'node:path';
import { configFolder } from '../rig/cli.ts';
import { startQuietFleet } from '../rig/machines.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { measureCli } from './processes.ts';

/** The default of `ssh.timeout`. */
export const PROBE_DEADLINE = 10_000;

/** Runs `use` on quiet hosts behind real OpenSSH, with a known_hosts file for the peers. */
export async function withFleet(count, use) {
  // Sixteen hosts share an sshd, whose default MaxStartups would drop logins that sixteen real hosts would take.
  const fleet = await startQuietFleet({ count, config: ['MaxStartups 200', 'LogLevel INFO'] });
  try {
    const hosts = fleet.addresses.map(({ host }) => host);
    const known = `[127.2.*]:${fleet.port} ${fleet.hostKeys[0].publicKey}\n`;
    return await use({ ...fleet, hosts, knownHostsFile: join(scratchFolder({ known }), 'known') });
  } finally {
    await fleet.stop();
  }
}

/** A real `lastcall scan`. It throws unless the verdicts come to the `expected` counts. */
export async function timeScan({ user, identityFile, timeout }, addresses, expected) {
  const list = addresses.map(({ host, port }) => `${host}:${port}`);
  const cwd = configFolder({ ssh: { user, identityFile, timeout }, scopes: [{ name: 'bench', hosts: { list } }] });
  const result = await measureCli(['scan', '--json'], { cwd });
  const targets = result.json?.targets ?? [];
  for (const [verdict, count] of Object.entries(expected)) {
    const found = targets.filter((target) => target.verdict === verdict).length;
    if (found === count) continue;
    const why = targets.find((target) => !(target.verdict in expected))?.reasons ?? result.stderr.slice(0, 500);
    throw new Error(`the scan found ${found} hosts ${verdict}, not ${count}: ${why}`);
  }
  return result;
}
