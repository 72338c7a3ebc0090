import type { Run } from '../engine/engine.ts';
import { releaseLease, waitForLease } from '../engine/leases.ts';
import { observe } from '../engine/observe.ts';
import { UsageError } from '../model/errors.ts';
import { heartbeatOf } from '../model/heartbeat.ts';
import { fullName, type Target } from '../model/target.ts';
import { find, runFor } from './find.ts';
import { auditAndAnswer } from './holds.ts';
import type { Answer, CommandContext } from './installation.ts';

/** Trusts the key that a target, or a jump host given as `host:port`, presents now. */
export async function repinCommand(context: CommandContext, args: { target: string; by?: string }): Promise<Answer> {
  const forgotten = await forgetJumpKey(context, args.target);
  const jumpMessage =
    forgotten && `The key of jump host ${forgotten} is forgotten; the next connection pins the one it presents.`;
  const found = await find(context, args.target).catch((error: unknown) => {
    if (jumpMessage && error instanceof UsageError) return undefined;
    throw error;
  });
  const messages = jumpMessage ? [jumpMessage] : [];
  if (found) {
    const run = await runFor(context, found);
    messages.push(...(await Promise.all(found.targets.map((target) => repin(run, target)))));
  }
  return auditAndAnswer(context, 'repinned', messages.join(' '), args, found);
}

async function forgetJumpKey({ installation, deadline }: CommandContext, word: string): Promise<string | undefined> {
  const store = await installation.store();
  const server = word.replace(/^.*@/, '').toLowerCase();
  const pins = await store.records('hostKey', [server, `${server}:22`], deadline);
  const [name] = [...pins].find(([, { key }]) => key !== undefined) ?? [];
  if (name !== undefined) await store.update('hostKey', name, () => ({}), deadline);
  return name;
}

async function repin(outer: Run, target: Target): Promise<string> {
  const { run, lease, item } = await waitForLease(outer, target.id);
  const stored = heartbeatOf(item);
  const [heartbeat] = await observe(run, [{ target, previous: stored && { ...stored, hostKey: undefined } }], {
    pair: true,
  });
  if (!heartbeat || !(await run.engine.store.write(lease, heartbeat, 'release', run.deadline))) {
    await releaseLease(run, lease);
    throw new Error(`the lease on ${fullName(target)} ran out, so its key is unchanged; try again`);
  }
  const before = stored?.hostKey ? ` It was ${stored.hostKey}.` : '';
  return heartbeat.hostKey
    ? `${fullName(target)} is pinned to ${heartbeat.hostKey}.${before}`
    : `The key of ${fullName(target)} is forgotten; the next connection pins the one it presents.${before}`;
}
