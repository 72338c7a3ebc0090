import type { WriteStream } from 'node:tty';
import type { Screen } from '../report/screen.ts';

const CLEAR_LINE = '\r\x1b[K';
let isProgressShown = false;

/** `hasColors` honours NO_COLOR and TERM=dumb. A terminal that does not know its width says 0. */
export function screenOf(stream: WriteStream): Screen {
  const width = (stream.isTTY && stream.columns) || Infinity;
  return { width, colour: stream.isTTY && stream.hasColors(), now: Date.now() };
}

export function writeLine(stream: WriteStream, text: string): void {
  clearProgress();
  stream.write(`${text}\n`);
}

/** One line that replaces itself, and only on a terminal. */
export function showProgress(text: string): void {
  const { stderr, env } = process;
  if (!stderr.isTTY || env['TERM'] === 'dumb') return;
  stderr.write(CLEAR_LINE + text.slice(0, screenOf(stderr).width - 1));
  isProgressShown = true;
}

export function clearProgress(): void {
  if (isProgressShown) process.stderr.write(CLEAR_LINE);
  isProgressShown = false;
}

/** A write to a pipe may still be under way, and `process.exit` would cut it off. */
export async function flushed(): Promise<void> {
  clearProgress();
  const streams = [process.stdout, process.stderr];
  await Promise.all(streams.map((stream) => new Promise((resolve) => stream.write('', resolve))));
}

export function jsonLogLine(level: string, message: string): string {
  return JSON.stringify({ time: new Date().toISOString(), level, message });
}
