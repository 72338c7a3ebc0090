import { existsSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { resolve } from 'node:path';
import { compose, type ComposeOptions } from '../compose/installation.ts';
import { type Config, loadConfig } from '../config/load.ts';
import { Deadline } from '../model/deadline.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import { shellWord } from '../model/text.ts';
import { HOUR, SECOND, systemClock } from '../model/time.ts';
import { providerDefinitions } from '../providers/registry.ts';
import type { Reply } from '../report/reply.ts';
import { RUNBOOK } from '../runbook/commands.ts';
import { find } from '../runbook/find.ts';
import { ELSEWHERE } from '../runbook/holds.ts';
import type { Installation } from '../runbook/installation.ts';
import { parseRequest, READ_ONLY, type Request, runCommand } from '../runbook/run.ts';
import { layout } from '../store/embedded/folder.ts';
import { type Invocation, type Payload, unlessInterrupted } from './invocation.ts';
import { createLogs, note, print } from './output.ts';
import { salvageConfig } from './salvage.ts';
import type { StackAddress } from './stack.ts';
import { clearProgress, showProgress } from './streams.ts';

/** Every call has a shorter deadline of its own; this one bounds a command over a very large fleet. */
const LONGEST_COMMAND = 6 * HOUR;
const PROGRESS_EVERY = SECOND / 2;
const SIGNED = new Set(Object.entries(RUNBOOK).flatMap(([name, { args }]) => ('by' in args ? name : [])));

/** Where runbook commands go. */
export interface Session {
  /** Absent with `--stack`, which needs none. */
  config?: Config;
  /** Present if the commands go to a stack. */
  stack?: string;
  run: (payload: Payload) => Promise<Reply>;
}

/** A new config would be a new installation, which is no help to a command that is meant for one that runs. */
export async function readConfig({ config: file, command }: Invocation): Promise<Config> {
  if (existsSync(file)) return loadConfig(file, providerDefinitions);
  const fix =
    SIGNED.has(command) || command === 'explain'
      ? ELSEWHERE
      : 'Write one with "lastcall init", or name another with --config or LASTCALL_CONFIG.';
  throw new UsageError(`There is no config at ${resolve(file)}. ${fix}`);
}

/** A stack that cannot be reached is an error, and never a reason to run here. */
export async function openSession(invocation: Invocation): Promise<Session> {
  if (invocation.stack !== undefined) {
    const { parseStackOption } = await import('./stack.ts');
    return stackSession(parseStackOption(invocation.stack), invocation);
  }
  try {
    return sessionFor(await readConfig(invocation), invocation);
  } catch (error) {
    const isUrgent = ['pause', 'hold'].includes(invocation.command) && existsSync(invocation.config);
    const config = isUrgent && error instanceof UsageError ? await salvageConfig(invocation.config) : undefined;
    if (!config) throw error;
    for (const line of messageOf(error).split('\n')) note(`warning: ${line}`, invocation);
    note(
      `${invocation.command} goes ahead all the same. No sweep runs from this config until it is mended.`,
      invocation,
    );
    const session = sessionFor(config, invocation);
    // Without the policy, their times and blocks would be guesses.
    return session.stack
      ? session
      : { run: async (payload) => ({ ...(await session.run(payload)), targets: [], money: undefined }) };
  }
}

function sessionFor(config: Config, invocation: Invocation): Session {
  if (config.stack !== undefined && !invocation.local) return { ...stackSession(config, invocation), config };
  return { config, run: (payload) => runHere(config, parseRequest(signed(payload)), invocation) };
}

export async function runAndPrint(args: object, invocation: Invocation, command = invocation.command) {
  return print(await (await openSession(invocation)).run({ ...args, command }), invocation);
}

export async function withInstallation<T>(
  config: Config,
  options: ComposeOptions,
  work: (installation: Installation) => Promise<T>,
): Promise<T> {
  const installation = compose(config, options);
  return work(installation).finally(() => installation.close());
}

function signed(payload: Payload): Payload {
  return SIGNED.has(payload.command) ? { by: userName(), ...payload } : payload;
}

const userName = () => process.env['USER'] || userInfo().username;

function stackSession(address: StackAddress, invocation: Invocation): Session {
  return {
    stack: address.stack,
    async run(payload) {
      // Bad usage is refused here, with no call.
      parseRequest(payload);
      const { invokeStack } = await import('./stack.ts');
      const waiting = () => `${payload.command}: waiting for stack ${address.stack ?? ''}`;
      return withProgress(invocation, waiting, () => invokeStack(address, signed(payload)));
    },
  };
}

/** A run that cannot see the stack's holds and pause would end what they keep. */
export function disarmedBesideStack(config: Config, invocation: Invocation): Config {
  const { stack, store, scopes } = config;
  if (stack === undefined || 'table' in store || scopes.every(({ settings }) => settings.mode === 'dry-run'))
    return config;
  note(
    `This is a dry run, since --local cannot see the holds and pause of stack ${stack}. To act from here, set store.table to the stack's table, or take "stack" out of the config.`,
    invocation,
  );
  return { ...config, scopes: scopes.map((scope) => ({ ...scope, settings: { ...scope.settings, mode: 'dry-run' } })) };
}

async function runHere(written: Config, request: Request, invocation: Invocation): Promise<Reply> {
  const { command } = request;
  const config = ['sweep', 'reap', 'wake'].includes(command) ? disarmedBesideStack(written, invocation) : written;
  await refuseUnknownTarget(config, request, invocation);
  const readOnly = READ_ONLY.has(command);
  const logs = createLogs(invocation, readOnly ? ['warn', 'error'] : ['error']);
  const deadline = Deadline.after(systemClock, LONGEST_COMMAND);
  let progress = 'working';
  const onProgress = (done: number, total: number) => void (progress = `looked at ${done} of ${total} targets`);
  const describe = () => `${command}: ${progress}`;
  return withInstallation(
    config,
    { ...logs, ...commandForAlerts(config), readOnly, signal: invocation.signal },
    (installation) =>
      withProgress(invocation, describe, () => runCommand({ installation, deadline, onProgress }, request)),
  );
}

/** A command that writes creates the embedded store before it looks for its target, and bad usage must touch nothing. */
async function refuseUnknownTarget(config: Config, { command, args }: Request, invocation: Invocation): Promise<void> {
  const target = 'target' in args && !READ_ONLY.has(command) ? args.target : undefined;
  if (target === undefined || 'table' in config.store || existsSync(layout(config.store.path).data)) return;
  const deadline = Deadline.after(systemClock, LONGEST_COMMAND);
  await withInstallation(config, { ...createLogs(invocation, ['warn', 'error']), readOnly: true }, (installation) =>
    unlessInterrupted(invocation.signal, () => find({ installation, deadline }, target)),
  );
}

/** For the commands in alerts, which must reach the store that this process acts from. */
export function commandForAlerts({ file, stack, store }: Config): Pick<ComposeOptions, 'command' | 'commandWorks'> {
  return {
    command: `LASTCALL_CONFIG=${shellWord(file)} lastcall${stack === undefined ? '' : ' --local'}`,
    commandWorks:
      'table' in store
        ? `on ${hostname()}, or with a copy of its config and access to table ${store.table}`
        : `only on ${hostname()}, for the user who runs lastcall there`,
  };
}

/** Shows progress once the work takes a while, and gives up on Ctrl-C. */
export async function withProgress<T>(
  { signal }: Invocation,
  progress: () => string,
  work: () => Promise<T>,
): Promise<T> {
  const startedAt = Date.now();
  const show = () => showProgress(`${progress()} (${Math.floor((Date.now() - startedAt) / SECOND)}s)`);
  const timer = setInterval(show, PROGRESS_EVERY);
  try {
    return await unlessInterrupted(signal, work);
  } finally {
    clearInterval(timer);
    clearProgress();
  }
}
