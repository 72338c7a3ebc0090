import { sumBy } from '../../model/collections.ts';
import type { CpuTime, Running } from '../observation.ts';
import type { Marks } from '../signals.ts';
import type { Named, Sorted } from './sort.ts';

/** In cores. What cannot be traced to background counts as work. */
export interface BackgroundCpu {
  /** Within the pair, and since the last look. */
  now: number;
  before: number;
  marks: Marks;
  /** By the host's uptime: until when network and disk traffic may be that of `beforeStop`. */
  hookUntil?: number;
}

const isAgentOrHook = ({ role }: Named) => role === 'agent' || role === 'agent-command' || role === 'hook';

/** So many are remembered from one look to the next. One that burns a core is soon among them. */
const MOST_REMEMBERED = 12;

/** The kernel writes a file out within about half of this. */
const WRITE_BACK_SECONDS = 60;

interface Account {
  key: string;
  startSeconds: number;
  seconds: number;
  /** Unknown if a member was not read at the start of the pair. */
  earlierSeconds: number;
}

/**
 * An agent answers for the commands that it runs, also those that have ended. What a runner's children used is never its
 * own. A shell's time is a loop's, and an unknown service's may be a client's, so both stay work.
 */
function share(process: Named, { own, reaped }: CpuTime): number {
  if (isAgentOrHook(process)) return own + reaped;
  const { role, testimony } = process;
  return role === 'runner' || role === 'viewer' || (role === 'unused' && !testimony?.cpuCounts) ? own : 0;
}

/** `listedAt` is the host's uptime at the last look, and `marks` are what that look left. */
export function backgroundCpu(
  running: Running,
  sorted: Sorted,
  listedAt: number | undefined,
  marks: Marks,
): BackgroundCpu {
  const { uptimeSeconds = NaN, earlierUptimeSeconds = NaN } = running;
  const accounts = accountsOf(running, sorted);
  const { endedHook } = running;
  const isHookRunning = sorted.background.some(({ role }) => role === 'hook');
  if (endedHook && !isHookRunning && endedHook.endSeconds >= (listedAt ?? 0)) {
    const { startSeconds, endSeconds, cpuSeconds: seconds } = endedHook;
    const earlierSeconds = endSeconds < earlierUptimeSeconds ? seconds : 0;
    accounts.push({ key: hookKey(startSeconds), startSeconds, seconds, earlierSeconds });
  }
  const cores = (since: number, earlier: (account: Account) => number | undefined) => {
    const used = accounts.map(
      (account) => account.seconds - (earlier(account) ?? (account.startSeconds >= since ? 0 : NaN)),
    );
    const total = sumBy(used, (seconds) => (seconds > 0 ? seconds : 0));
    return uptimeSeconds > since ? total / (uptimeSeconds - since) : 0;
  };
  const rank = ({ key, startSeconds, seconds }: Account) =>
    key === hookKey(startSeconds) ? Number.MAX_VALUE : seconds;
  const largest = accounts.filter((account) => rank(account) > 0).sort((a, b) => rank(b) - rank(a));
  return {
    now: cores(earlierUptimeSeconds, ({ earlierSeconds }) => earlierSeconds),
    before: cores(listedAt ?? NaN, ({ key }) => marks[key]),
    marks: Object.fromEntries(
      largest.slice(0, MOST_REMEMBERED).map(({ key, seconds }) => [key, Number(seconds.toFixed(2))]),
    ),
    hookUntil: isHookRunning ? Infinity : endedHook && endedHook.endSeconds + WRITE_BACK_SECONDS,
  };
}

const hookKey = (startSeconds: number) => `cpu:hook@${Math.floor(startSeconds)}`;

/** An agent and its children are one account, since a child's time moves to its parent when it ends. */
function accountsOf(running: Running, { background }: Sorted): Account[] {
  const { kernelCpuSeconds = 0, earlierKernelCpuSeconds = NaN, earlierUptimeSeconds = NaN } = running;
  const accounts = [
    { key: 'cpu:kernel', startSeconds: 0, seconds: kernelCpuSeconds, earlierSeconds: earlierKernelCpuSeconds },
  ];
  const ofAgent = new Map<Named | undefined, Account>();
  for (const process of background) {
    const { pid, startSeconds, role, above, cpu, earlierCpu } = process;
    let account = isAgentOrHook(process) ? ofAgent.get(above) : undefined;
    if (!account) {
      const key = role === 'hook' ? hookKey(startSeconds) : `cpu:${pid}@${Math.floor(startSeconds)}`;
      account = { key, startSeconds, seconds: 0, earlierSeconds: 0 };
      accounts.push(account);
    }
    if (isAgentOrHook(process)) ofAgent.set(process, account);
    account.seconds += share(process, cpu);
    account.earlierSeconds += earlierCpu ? share(process, earlierCpu) : startSeconds >= earlierUptimeSeconds ? 0 : NaN;
  }
  return accounts;
}
