import { type AlertEvent, alertEventSchema } from '../../shared/alerts/event.ts';
import { messageLines } from '../../shared/alerts/message.ts';
import type { ComposeOptions } from '../../shared/compose/installation.ts';
import type { Log, LogFields } from '../../shared/model/log.ts';
import { formatInstant } from '../../shared/model/time.ts';
import { type Cell, painted, type Style } from '../../shared/report/screen.ts';
import type { Invocation } from './options.ts';
import { screenOf, writeLine } from './streams.ts';

type Level = keyof Log;

const STYLES: Record<Level, Style> = { info: 'dim', warn: 'yellow', error: 'red' };

type Logs = Pick<ComposeOptions, 'log' | 'engineLog' | 'sshLog'>;

/**
 * Standard error, so that standard output stays one document. `leftToReply` names the levels at which the engine's lines
 * would only repeat the reply that follows. `--verbose` and `--json` leave nothing out.
 */
export function createLogs({ json, verbose, signal }: Invocation, leftToReply: Level[] = []): Logs {
  const said = new Set<string>();

  function isNews(level: Level, message: string): boolean {
    if (leftToReply.length === 0) return true;
    // A second look finds what the first did.
    const wasSaid = said.has(message);
    said.add(message);
    return !wasSaid && !leftToReply.includes(level);
  }

  function logOf(isShown: (level: Level, message: string) => boolean): Log {
    const write =
      (level: Level): Log['info'] =>
      (message, fields = {}) => {
        // What fails from here on fails because we hang up.
        if (signal.aborted) return;
        const time = formatInstant(Date.now());
        if (json) writeLine(process.stderr, JSON.stringify({ time, level, message, ...fields }));
        else if (verbose || isShown(level, message)) writeForPeople(time, level, message, fields);
      };
    return { info: write('info'), warn: write('warn'), error: write('error') };
  }

  // The verdict that follows an ssh failure has it in plain words, with its fix.
  return { log: logOf(() => true), engineLog: logOf(isNews), sshLog: logOf(() => false) };
}

/** Never wrapped, so that a command in it can be pasted. */
function writeForPeople(time: string, level: Level, message: string, fields: LogFields): void {
  const paint = (cell: Cell) => painted(screenOf(process.stderr), cell);
  const event = alertEventSchema.safeParse(fields['event']).data;
  const [first = '', ...rest] = event ? alertLines(event) : [`${message}${detailsOf(fields)}`];
  const stamp = `${paint({ text: time, style: 'dim' })} ${paint({ text: level, style: STYLES[level] })}`;
  const headline = paint({ text: first, style: event && 'bold' });
  writeLine(process.stderr, [`${stamp} ${headline}`, ...rest.map((line) => `  ${paint(line)}`)].join('\n'));
}

/** With no sink configured the log is the sink, so it shows all that a sink would get. */
function alertLines({ at, targets, ...alert }: AlertEvent): string[] {
  return messageLines({
    ...alert,
    at: Date.parse(at),
    targets: targets.map(({ actAt, work, ...target }) => ({
      ...target,
      actAt: actAt ? Date.parse(actAt) : undefined,
      work: work?.map((each) => ({ ...each, since: Date.parse(each.since) })),
    })),
  });
}

function detailsOf(fields: LogFields): string {
  const details = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}: ${typeof value === 'string' ? value : JSON.stringify(value)}`);
  return details.length > 0 ? ` (${details.join(', ')})` : '';
}
