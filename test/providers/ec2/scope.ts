import { parseConfig } from '../../../shared/config/load.ts';
import { createJumpHosts } from '../../../shared/machines/jump-hosts.ts';
import { Deadline } from '../../../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../../../shared/model/time.ts';
import { ec2 } from '../../../shared/providers/ec2/definition.ts';
import { createSshClient } from '../../../shared/transport/ssh/client.ts';

const log = { info() {}, warn() {}, error() {} };
const secrets = { reveal: async (text) => text };

export const realSsh = () => createSshClient({ secrets, log, jumpKeys: { pin: async (_server, key) => key } });

/** Scopes as the config loader gives them. Each `ec2` block lists us-east-1 unless it says otherwise. */
export function scopesOf(...written) {
  const scopes = written.map((scope, n) => ({
    name: `s${n}`,
    ...scope,
    ec2: { regions: ['us-east-1'], ...scope.ec2 },
  }));
  return parseConfig(JSON.stringify({ scopes }), 'lastcall.yml', [ec2]).scopes;
}

/** Providers on one clock that can be advanced, with the real ssh client unless another is given. */
export async function openScopes(written, { ssh, withPeers = true } = {}) {
  let ahead = 0;
  const clock = { ...systemClock, now: () => Date.now() + ahead };
  ssh ??= realSsh();
  const within = (duration = MINUTE) => Deadline.after(clock, duration);
  const scopes = scopesOf(...written);
  const peers = withPeers ? scopes : undefined;
  const jumpHosts = createJumpHosts(async () => []);

  return Promise.all(
    scopes.map(async ({ block, settings }) => {
      const provider = await ec2.open(block, { scope: settings, clock, log, secrets, ssh, jumpHosts }, peers);
      async function list() {
        const all = { targets: [], errors: [] };
        let cursor;
        do {
          const page = await provider.list(cursor, within());
          // As after the queue.
          all.targets.push(...JSON.parse(JSON.stringify(page.targets)));
          all.errors.push(...page.errors);
          ({ cursor } = page);
        } while (cursor !== undefined);
        return all;
      }
      return {
        provider,
        clock,
        within,
        list,
        advance: (duration) => (ahead += duration),
        names: async () => (await list()).targets.map(({ name }) => name).sort(),
        targetOf: async ({ id }) => (await list()).targets.find(({ name }) => name === id),
      };
    }),
  );
}

export const openScope = async (written = {}, options = {}) => (await openScopes([written], options))[0];

export const idsOf = (...instances) => instances.map(({ id }) => id).sort();
