import { Command, CommanderError, Option, type OptionValues } from 'commander';
import { messageOf, UsageError } from '../model/errors.ts';
import { printable } from '../model/text.ts';
import { type Argument, type Description, MEANT, RUNBOOK } from '../runbook/commands.ts';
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
  const [typed = ''] = program.args;
  const meant = MEANT.get(typed);
  const said = meant ? `unknown command '${typed}' (Did you mean ${meant}?)` : messageOf(error);
  const lines = hasShownHelp ? ['no command was given'] : said.split('\n').map(printable);
  const message = error instanceof CommanderError ? lines.join(' ').replace(/^error: /, '') : lines.join('\n');
  if (!hasShownHelp) writeLine(process.stderr, json ? jsonLogLine('error', message) : `error: ${message}`);
  if (!json) return;
  const command = program.commands.find((each) => each.name() === typed)?.name() ?? '';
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

const DEMO = {
  summary: 'warn and stop a pretend host on loopback',
  help: `Starts three ssh servers on loopback, which answer with made-up readings: one busy, one idle and one that stalls. The engine, ssh client and store are the real ones. Exits with 0 only if the idle host is warned, stopped and confirmed, the busy one left alone and the third found hung.`,
  examples: [''],
};

const INIT = {
  summary: 'write a dry-run config from the AWS profile, the kubeconfig and host files',
  help: `Writes a dry-run config. It never overwrites, and without --log-in calls only the current Kubernetes cluster, for its GPU workloads and its Prometheus. The AWS profile gives an ec2 scope for GPU types in its region, each other cloud's own settings a scope likewise, the kubeconfig's context a kubernetes scope for its namespace, and each file a hosts scope. The usual keys of OpenSSH, SkyPilot and gcloud, and an agent, give the ssh block; a key with a passphrase is left to the agent. The first line points yaml-language-server at the config's JSON Schema, dist/lastcall.schema.json in the installed package.`,
  examples: ['', '~/.ssh/config inventory.ini'],
  args: {
    files: { usage: '[files...]' },
    logIn: {
      usage: '--log-in',
      help: "ask AWS whether Systems Manager reaches the instances, and run the kubeconfig's credential plugin; without this, a cluster that needs it is not asked",
    },
  },
};

const REPORT = {
  ...RUNBOOK.report,
  help: `${RUNBOOK.report.help ?? ''}

The page adds a chart, the fleet as it is now and the period's history. It loads nothing from elsewhere, and holds owners' and programs' names. The CSV is UTF-8 with a byte-order mark. In it, an unknown amount is empty, price_source says why, and text that a spreadsheet would take for a formula, number or date gets an apostrophe in front. For the exact text, use status --json.

An existing file is replaced only if its name ends in .html, .htm or .csv to match. A failure leaves it unchanged.`,
  examples: [...RUNBOOK.report.examples, '--html report.html', '--since 2030-01 --until 2030-01 --csv january.csv'],
  args: {
    ...RUNBOOK.report.args,
    html: { usage: '--html <file>', help: 'one self-contained page' },
    csv: {
      usage: '--csv <file>',
      help: 'a row for each target; with --since or --until, for each team, owner, scope and day',
    },
  },
};

const OUT = { usage: '--out <folder>', help: 'where .serverless goes' };

const DEPLOY = {
  summary: 'create or update the stack on AWS Lambda',
  help: `Creates or updates the CloudFormation stack that the config names. First it checks the SSM parameters, the event bus, the subnets with their routes and each EKS cluster. It lists what is missing in order, each with its command, and then changes nothing. A new stack takes over the holds, pause, host keys and history of the embedded store, and warns anew. It ends with a scan from inside Lambda.`,
  examples: ['--check', '', '--policy > deployer.json'],
  args: {
    check: { usage: '--check', help: 'only check' },
    policy: { usage: '--policy', help: 'only print the IAM policy that the deployer needs' },
    force: { usage: '--force', help: 'even if something is missing' },
    out: OUT,
  },
};

const PACKAGE = {
  summary: "write the stack's template and zip to .serverless; needs no account",
  examples: [''],
  args: { out: OUT },
};

const UNDEPLOY = {
  summary: 'remove the stack, and keep its table',
  help: `Removes the stack with its logs, and keeps its table. Nothing follows up an action that is still open.`,
  examples: ['', '--stack lastcall@us-east-1'],
};

const START = {
  summary: 'sweep, or with no config run the demo',
  examples: ['', '--watch'],
  args: {
    watch: { usage: '--watch', help: 'sweep once every interval, until Ctrl-C; for a stack, show its status instead' },
  },
};

const CONNECT = {
  summary: "wake a machine and join its port, as ssh's ProxyCommand",
  help: `Wakes the machine if lastcall stopped it, waits until it answers, and joins standard input and output to a port at its present address. All else goes to standard error.

Your own ssh logs in to the scope's jump host: with the config's user and keys if those files are at hand, and otherwise as your ~/.ssh/config says.`,
  examples: ['gpu1 22', 'gpu1 22 --stack prod --public'],
  args: {
    target: { usage: '<name>' },
    port: { usage: '<port>' },
    public: { usage: '--public', help: "dial its public address, not the scope's address or jump host" },
    timeout: RUNBOOK.wake.args.timeout,
  },
};

const FORWARD = {
  summary: 'have pods checked as soon as they change',
  help: `Watches the pods of every kubernetes scope until it is interrupted, and resumes after a disconnect. With an embedded store or --local, it checks them in this process, and warns and acts as a sweep does. With a stack or a table, it puts events with the source lastcall.forwarder on deploy.eventBus in deploy.region, and needs no store or ssh key. It exits with 1 if the bus does not exist.`,
  examples: ['', '--bus ops'],
  args: {
    bus: {
      usage: '--bus <name>',
      help: 'the EventBridge bus, by name or ARN; "default" if the config has a stack or a table',
    },
  },
};

const RBAC = {
  summary: 'print the least RBAC that the config needs',
  help: `Prints a role and a binding for each namespace of each kubernetes and dask scope, for the service account lastcall/lastcall and the group lastcall. A scope in dry-run gets no right to patch or delete, so apply it again after changing a mode. It calls nothing.`,
  examples: ['', '--scope notebooks'],
  args: { scope: { usage: '--scope <name>', help: 'only this scope' } },
};

type Usage = Omit<Argument, 'schema'>;
type Run = (args: OptionValues, invocation: Invocation) => Promise<number>;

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

  function define(name: string, entry: Description & { args?: Record<string, Usage> }, load = loadRunbook): void {
    const { summary, help = summary, examples, args = {} } = entry;
    const lines = examples.map((example) => `  lastcall ${name} ${example}`.trimEnd());
    const command = program.command(name).summary(summary).description(help);
    command.addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
    const operands: string[] = [];
    for (const [key, { usage, help: about, required = false, default: preset }] of Object.entries(args)) {
      if (usage?.startsWith('-'))
        command.addOption(new Option(usage, about).default(preset).makeOptionMandatory(required));
      else if (usage) {
        command.argument(usage);
        operands.push(key);
      }
    }
    command.action(async () => {
      const given = Object.fromEntries(operands.map((key, index) => [key, command.processedArgs[index] as unknown]));
      const invocation = { ...program.opts<GlobalOptions>(), command: name, signal };
      const run = await load();
      onStatus(await run({ ...command.opts(), ...given }, invocation));
    });
  }

  /** The runbook's commands of a group, but for those that the command line does more for. */
  function defineRunbook(group: string): void {
    for (const [name, entry] of Object.entries(RUNBOOK)) {
      if (entry.group === group && !program.commands.some((each) => each.name() === name)) define(name, entry);
    }
  }

  program.commandsGroup('Set up:');
  define('demo', DEMO, async () => (await import('./demo.ts')).demoCommand);
  define('init', INIT, async () => (await import('./setup.ts')).initCommand);
  defineRunbook('Set up');

  program.commandsGroup('Look:');
  define('report', REPORT, async () => (await import('./report.ts')).reportCommand);
  defineRunbook('Look');

  program.commandsGroup('Act:');
  define('sweep', { ...RUNBOOK.sweep, args: START.args }, async () => (await import('./sweep.ts')).sweepCommand);
  define('start', START, async () => {
    const { sweepCommand, startCommand } = await import('./sweep.ts');
    // A config that was asked for by name and is missing is a mistake, and no reason for the demo.
    const isNamed = program.getOptionValueSource('config') === 'cli' || process.env['LASTCALL_CONFIG'];
    return isNamed ? sweepCommand : startCommand;
  });
  define('wake', RUNBOOK.wake, async () => (await import('./wake.ts')).wakeCommand);
  define('connect', CONNECT, async () => (await import('./wake.ts')).connectCommand);
  defineRunbook('Act');

  program.commandsGroup('Hold back:');
  defineRunbook('Hold back');

  program.commandsGroup('AWS Lambda:');
  define('deploy', DEPLOY, async () => (await import('./deploy.ts')).deployCommand);
  define('package', PACKAGE, async () => (await import('./deploy.ts')).packageCommand);
  define('undeploy', UNDEPLOY, async () => (await import('./deploy.ts')).undeployCommand);

  program.commandsGroup('Kubernetes:');
  defineRunbook('Kubernetes');
  define('rbac', RBAC, async () => (await import('./setup.ts')).rbacCommand);
  define('forward', FORWARD, async () => (await import('./forward.ts')).forwardCommand);

  return program.commandsGroup('Help:').helpCommand(true);
}

const loadRunbook = async (): Promise<Run> => (await import('./session.ts')).runAndPrint;
