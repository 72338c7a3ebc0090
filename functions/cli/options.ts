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
