import { Command, CommanderError, Option } from 'commander';
import { messageOf, UsageError } from '../model/errors.ts';
import { printable } from '../model/text.ts';
import { HELP } from './help.ts';
import {
  DEFAULT_CONFIG,
  EXIT,
  type GlobalOptions,
  Interrupted,
  type Invocation,
  listenForInterrupts,
} from './invocation.ts';
import { flushed, jsonLogLine, writeLine } from './streams.ts';

/** Runs one command line, and gives its exit status. */
export async function main(words: string[], manifest: { description: string; version: string }): Promise<number> {
  let status: number = EXIT.done;
  const program = createProgram(listenForInterrupts(), (outcome) => (status = outcome))
    .description(manifest.description)
    .version(manifest.version);
  try {
    await program.parseAsync(words, { from: 'user' });
  } catch (error) {
    status = statusOf(error);
    // From the words themselves, since parsing may have failed before it got that far.
    if (status !== EXIT.done) reportFailure(error, program, words.includes('--json'));
  }
  await flushed();
  return status;
}

function statusOf(error: unknown): number {
  if (error instanceof Interrupted) return error.status;
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.usage;
  return error instanceof UsageError ? EXIT.usage : EXIT.failed;
}

function reportFailure(error: unknown, program: Command, json: boolean): void {
  const hasShownHelp = error instanceof CommanderError && error.code === 'commander.help';
  const lines = hasShownHelp ? ['no command was given'] : messageOf(error).split('\n').map(printable);
  const message = error instanceof CommanderError ? lines.join(' ').replace(/^error: /, '') : lines.join('\n');
  if (!hasShownHelp) writeLine(process.stderr, json ? jsonLogLine('error', message) : `error: ${message}`);
  if (!json) return;
  const command = program.commands.find((each) => each.name() === program.args[0])?.name() ?? '';
  writeLine(process.stdout, JSON.stringify({ command, targets: [], errors: [{ scope: '', message }] }));
}

const FIRST_HOUR = `
Examples:
  lastcall demo                     watch it work on pretend hosts
  lastcall init hosts.txt           write a dry-run lastcall.yml
  lastcall doctor                   check access, with a fix for each failure
  lastcall scan                     see what is idle; change nothing
  lastcall sweep --watch            keep sweeping
  lastcall hold i-0abc --for 8h     keep one target

Exit status: 0 done, 1 a scope or action failed, 2 bad usage or config.`;

/** Every command loads its code only when it runs, so that `--version` and `--help` load none. */
export function createProgram(signal: AbortSignal, onStatus: (status: number) => void): Command {
  const program = new Command('lastcall')
    .option('-c, --config <file>', 'the config, also LASTCALL_CONFIG', process.env['LASTCALL_CONFIG'] || DEFAULT_CONFIG)
    .option('--json', 'print one JSON document, and log as JSON')
    .option('--local', 'run here, even if the config names a stack; with an embedded store, in dry-run')
    .addOption(new Option('--stack <name[@region]>', 'run in this stack; needs no config').conflicts('local'))
    .option('-v, --verbose', 'leave nothing out of the log')
    .addHelpText('after', FIRST_HOUR)
    .configureHelp({ showGlobalOptions: true, minWidthToWrap: 20 })
    .configureOutput({ outputError: () => undefined })
    .exitOverride();

  type Run = (command: Command, invocation: Invocation) => Promise<number>;

  function define(usage: string, summary: string, examples: string[], run: Run = runInRunbook): Command {
    const command = program.command(usage).summary(summary);
    command.description(HELP[command.name()] ?? summary);
    const lines = examples.map((example) => `  lastcall ${command.name()} ${example}`.trimEnd());
    return command
      .addHelpText('after', `\nExamples:\n${lines.join('\n')}`)
      .action(async () =>
        onStatus(await run(command, { ...program.opts<GlobalOptions>(), command: command.name(), signal })),
      );
  }
  const scope = () => new Option('--scope <name>', 'only this scope');
  const reason = () => new Option('--reason <text>', 'for the history');
  const watch = () =>
    new Option('--watch', 'sweep once every interval, until Ctrl-C; for a stack, show its status instead');

  program.commandsGroup('Set up:');
  define('demo', 'warn and stop a pretend host on loopback', [''], async (_command, invocation) =>
    (await import('./demo.ts')).demoCommand(invocation),
  );
  define(
    'init [files...]',
    'write a dry-run config from the AWS profile, the kubeconfig and host files',
    ['', '~/.ssh/config inventory.ini'],
    async ({ args }, invocation) => (await import('./init.ts')).initCommand(args, invocation),
  );
  define('doctor', 'check the config, permissions, store, ssh and sinks', ['', '--scope lab'])
    .addOption(scope())
    .option('--send-test', 'send each alert sink a test message');

  program.commandsGroup('Look:');
  const paged = (command: Command) =>
    command
      .option('--limit <count>', 'about how many; scan and status round it up to a whole page')
      .option('--cursor <next>', 'go on after an earlier answer');
  paged(define('scan', 'look at every target now; write nothing', ['', '--scope lab --json']).addOption(scope()));
  paged(define('status', 'show what the last checks recorded', ['', '--scope lab']).addOption(scope()));
  define('explain <target>', 'show why a target has its verdict, and what happens next', ['i-0abc', 'gpu2:2222']);
  paged(
    define('history [target]', 'show what was done, or in dry-run would have been', ['--since 7d', 'i-0abc']).option(
      '--since <duration>',
      'how far back',
    ),
  );

  define('report', 'write a page or a spreadsheet of waste', ['--html waste.html', '--csv fleet.csv'], runReport)
    .option('--html <file>', 'one self-contained page')
    .option('--csv <file>', 'one row for each target')
    .addOption(scope());

  program.commandsGroup('Act:');
  define('sweep', 'check every target, and warn or act where due', ['', '--watch'], async (command, invocation) =>
    (await import('./sweep.ts')).sweepCommand(command.opts(), invocation),
  ).addOption(watch());
  define('start', 'sweep, or with no config run the demo', ['', '--watch'], async (command, invocation) => {
    const isNamed = program.getOptionValueSource('config') === 'cli' || Boolean(process.env['LASTCALL_CONFIG']);
    return (await import('./sweep.ts')).startCommand(command.opts(), invocation, isNamed);
  }).addOption(watch());
  define('reap <target>', 'end a target or group now', ['i-0abc', 'i-0abc --force --action terminate'])
    .option('--force', 'even if it is busy, quiet, stuck or unknown')
    .option('--action <action>', "stop or terminate, instead of the policy's");
  define('repin <target>', 'trust the key that a target or jump host presents now', ['gpu1', 'bastion:2222']);

  program.commandsGroup('Hold back:');
  define('hold <target>', 'keep a target or group from being ended', ['i-0abc --for 8h --reason "long download"'])
    .requiredOption('--for <duration>', 'how long')
    .addOption(reason());
  define('release <target>', 'end a hold', ['i-0abc']).addOption(reason());
  define('pause', 'stop every action', ['', '--for 2h --reason "network work"'])
    .option('--for <duration>', 'resume by itself after this')
    .addOption(reason());
  define('resume', 'end a pause', ['']).addOption(reason());

  program.commandsGroup('Kubernetes:');
  define('wait-ready <pod>', 'wait until a pod and its jump pod run, or say why not', ['sky-head --timeout 2m']).option(
    '--timeout <duration>',
    'how long',
    '5m',
  );
  define('forward', 'have pods checked as soon as they change', ['', '--bus ops'], async (command, invocation) =>
    (await import('./forward.ts')).forwardCommand(command.opts(), invocation),
  ).option('--bus <name>', 'the EventBridge bus; "default" if the config has a stack or a table');

  return program.commandsGroup('Help:').helpCommand(true);
}

async function runInRunbook(command: Command, invocation: Invocation): Promise<number> {
  const [{ openSession }, { print }] = await Promise.all([import('./session.ts'), import('./output.ts')]);
  const [target] = command.args;
  const payload = { ...command.opts(), ...(target !== undefined && { target }), command: command.name() };
  return print(await (await openSession(invocation)).run(payload), invocation);
}

async function runReport(command: Command, invocation: Invocation): Promise<number> {
  const [{ openSession }, { print }] = await Promise.all([import('./session.ts'), import('./output.ts')]);
  const { writeReport } = await import('./report.ts');
  return print(await writeReport((await openSession(invocation)).run, command.opts()), invocation);
}
