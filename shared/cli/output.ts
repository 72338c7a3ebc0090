import { levelOf } from '../alerts/alerts.ts';
import { messageLines } from '../alerts/message.ts';
import type { ComposeOptions } from '../compose/installation.ts';
import type { Alert } from '../model/alert.ts';
import type { Log, LogFields } from '../model/log.ts';
import { formatInstant } from '../model/time.ts';
import type { Reply } from '../report/reply.ts';
import { type Cell, painted, type Style } from '../report/screen.ts';
import { renderReply } from '../report/terminal.ts';
import { EXIT, type GlobalOptions, type Invocation } from './invocation.ts';
import { jsonLogLine, screenOf, writeLine } from './streams.ts';

/** Prints a reply and gives its exit status. `rows` narrows the table that people see. */
export function print(reply: Reply, { json }: GlobalOptions, rows?: Reply['targets']): number {
  if (json) writeLine(process.stdout, JSON.stringify(reply));
  else {
    const text = renderReply(reply, screenOf(process.stdout), rows);
    if (text) writeLine(process.stdout, text);
    // A sweep has logged its refusals, and doctor's errors are among its findings.
    if (reply.command !== 'sweep') complain('warning', 'yellow', reply.refused ?? []);
    if (!reply.findings) complain('error', 'red', reply.errors);
  }
  return reply.errors.length > 0 ? EXIT.failed : EXIT.done;
}

function complain(label: string, style: Style, problems: Reply['errors']): void {
  const screen = screenOf(process.stderr);
  for (const { scope, message } of problems) {
    const text = painted(screen, `${scope && `${scope}: `}${message}`);
    writeLine(process.stderr, `${painted(screen, { text: `${label}:`, style })} ${text}`);
  }
}

/** A word beside the output. With `--json` it is a line of the log. */
export function note(message: string, { json }: GlobalOptions): void {
  writeLine(process.stderr, json ? jsonLogLine('info', message) : painted(screenOf(process.stderr), message));
}

type Level = keyof Log;

const STYLES: Record<Level, Style> = { info: 'dim', warn: 'yellow', error: 'red' };

type Logs = Pick<ComposeOptions, 'log' | 'engineLog' | 'sshLog' | 'showAlert'>;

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
        else if (verbose || isShown(level, message)) writeForPeople(level, `${message}${detailsOf(fields)}`);
      };
    return { info: write('info'), warn: write('warn'), error: write('error') };
  }

  /** With no sink configured the log is the sink, so it shows all that a sink would get. */
  function showAlert(alert: Alert): void {
    const [headline = '', ...rest] = messageLines(alert);
    if (!signal.aborted) writeForPeople(levelOf(alert), { text: headline, style: 'bold' }, rest);
  }

  // The verdict that follows an ssh failure has it in plain words, with its fix.
  return {
    log: logOf(() => true),
    engineLog: logOf(isNews),
    sshLog: logOf(() => false),
    showAlert: json ? undefined : showAlert,
  };
}

/** Never wrapped, so that a command in it can be pasted. */
function writeForPeople(level: Level, headline: Cell, rest: string[] = []): void {
  const paint = (cell: Cell) => painted(screenOf(process.stderr), cell);
  const time = formatInstant(Date.now());
  const stamp = `${paint({ text: time, style: 'dim' })} ${paint({ text: level, style: STYLES[level] })}`;
  writeLine(process.stderr, [`${stamp} ${paint(headline)}`, ...rest.map((line) => `  ${paint(line)}`)].join('\n'));
}

function detailsOf(fields: LogFields): string {
  const details = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}: ${typeof value === 'string' ? value : JSON.stringify(value)}`);
  return details.length > 0 ? ` (${details.join(', ')})` : '';
}
