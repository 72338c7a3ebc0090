import { constants } from 'node:os';

export const DEFAULT_CONFIG = 'lastcall.yml';

/** The options that every command takes. */
export interface GlobalOptions {
  config: string;
  json?: boolean;
  local?: boolean;
  stack?: string;
  verbose?: boolean;
}

export interface Invocation extends GlobalOptions {
  command: string;
  /** Fires on Ctrl-C and its kin, and when nobody reads the output any more. */
  signal: AbortSignal;
}

/** A runbook command with its arguments as typed, which is also what a manual invoke takes. */
export type Payload = { command: string } & Record<string, unknown>;

export const EXIT = { done: 0, failed: 1, usage: 2 } as const;

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export class Interrupted extends Error {
  override readonly name = 'Interrupted';
  readonly status: number;

  constructor(signal: NodeJS.Signals) {
    super(`interrupted by ${signal}`);
    this.status = 128 + constants.signals[signal];
  }
}

/** The first signal asks for a tidy end, and a second ends the process at once. */
export function listenForInterrupts(): AbortSignal {
  const controller = new AbortController();
  for (const name of SIGNALS) {
    process.on(name, () => {
      const interrupted = new Interrupted(name);
      if (controller.signal.aborted) process.exit(interrupted.status);
      controller.abort(interrupted);
    });
  }
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !controller.signal.aborted) {
      process.stderr.write(`error: the output could not be written (${error.message})\n`);
      process.exitCode = 1;
    }
    controller.abort(new Interrupted('SIGPIPE'));
  });
  process.stderr.on('error', () => undefined);
  return controller.signal;
}

/** Rejects with the signal's reason, and does not end the work. */
export async function unlessInterrupted<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  let onAbort = () => {};
  const interruption = new Promise<never>((_resolve, reject) => {
    onAbort = () => reject(signal.reason as Error);
  });
  signal.addEventListener('abort', onAbort);
  try {
    return await Promise.race([work(), interruption]);
  } finally {
    signal.removeEventListener('abort', onAbort);
  }
}
