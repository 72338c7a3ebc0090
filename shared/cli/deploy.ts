import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { rolesOf, settleRegion, StackAccount } from '../../infra/stack/account.ts';
import { packageStack } from '../../infra/stack/bundle.ts';
import { deployerPolicy } from '../../infra/stack/deployer.ts';
import { planStack, stackFacts } from '../../infra/stack/plan.ts';
import { clusterFindings, preflight } from '../../infra/stack/preflight.ts';
import { foundation } from '../../infra/stack/stack.ts';
import type { Config } from '../config/load.ts';
import { Deadline } from '../model/deadline.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import type { Finding } from '../model/provider.ts';
import { counted, printable, shellWord } from '../model/text.ts';
import { HOUR, systemClock } from '../model/time.ts';
import { definitionOf } from '../providers/registry.ts';
import { copyStore } from '../store/copy.ts';
import { openStore } from '../store/open.ts';
import { EXIT, type Invocation } from './invocation.ts';
import { note, print } from './output.ts';
import { readConfig, withProgress } from './session.ts';
import { invokeStack, parseStackOption, type StackAddress } from './stack.ts';
import { writeLine } from './streams.ts';

/** Lambda can take most of an hour to leave a VPC, and a long history longer to copy. */
const LONGEST_DEPLOYMENT = 6 * HOUR;

const SEE_POLICY = '"lastcall deploy --policy" prints the permissions that a deployment needs.';

interface DeployOptions {
  out?: string;
  check?: boolean;
  policy?: boolean;
  force?: boolean;
}

const outputFolder = ({ out = '.' }: DeployOptions) => resolve(out, '.serverless');

const done = (invocation: Invocation, message: string, details?: string[]) =>
  print({ command: invocation.command, targets: [], errors: [], message, details }, invocation);

/** The stack is the config's own, or later holds would go to another place than the deployment. */
async function ownConfig(invocation: Invocation): Promise<Config> {
  if (invocation.stack === undefined) return readConfig(invocation);
  throw new UsageError(`${invocation.command} takes no --stack. Set "stack" and deploy.region in the config.`);
}

function unreadable(error: unknown): never {
  const message = `The account could not be read, so nothing was changed: ${messageOf(error)}. Check AWS_PROFILE, or sign in with aws sso login. ${SEE_POLICY}`;
  throw error instanceof UsageError ? error : new Error(message, { cause: error });
}

export async function packageCommand(options: DeployOptions, invocation: Invocation): Promise<number> {
  const plan = await planStack(await ownConfig(invocation));
  for (const warning of plan.warnings) note(`warning: ${warning}`, invocation);
  const folder = outputFolder(options);
  const { roleFiles } = await packageStack(plan, folder);
  const roles = roleFiles.map((file) => `Create the role of ${file} in its own account.`);
  for (const { provider, block, settings } of plan.config.scopes) {
    const { files = {}, commands = [] } =
      (await definitionOf(provider).provisionByHand?.(block, settings, folder)) ?? {};
    for (const [file, content] of Object.entries(files)) await writeFile(file, content);
    // Never wrapped, so that each can be pasted.
    if (commands.length > 0) note([`Scope ${settings.name} also needs:`, ...commands].join('\n  '), invocation);
  }
  return done(invocation, `The template and the zip of stack ${plan.name} are in ${folder}.`, roles);
}

export async function deployCommand(options: DeployOptions, invocation: Invocation): Promise<number> {
  const written = await ownConfig(invocation);
  const region = await settleRegion(written.deploy.region);
  const config = { ...written, deploy: { ...written.deploy, region } };
  if (options.policy) {
    const policy = deployerPolicy(stackFacts(config), config, region);
    writeLine(process.stdout, JSON.stringify(policy, undefined, invocation.json ? undefined : 2));
    return EXIT.done;
  }

  const plan = await planStack(config, { mustBeNamed: true });
  const { name, table } = plan;
  const deadline = Deadline.after(systemClock, LONGEST_DEPLOYMENT);
  const account = new StackAccount(name, region, deadline);
  const step = <T>(what: string, work: () => Promise<T>) => {
    note(`${what}.`, invocation);
    return withProgress(invocation, () => 'deploy: working', work);
  };

  const [before, tableExists] = await step(`Checking what stack ${name} needs in ${region}`, () =>
    Promise.all([account.stack(), account.hasTable(table)]).catch(unreadable),
  );
  const site = { config: plan.config, region, deadline, roles: before ? rolesOf(before) : [] };
  const check = () => preflight(site);
  const findings: Finding[] = [
    ...stateFindings(name, region, before?.status),
    ...(await withProgress(invocation, () => 'deploy: checking', check)),
    ...plan.warnings.map((message) => ({ check: 'config', state: 'warning' as const, message })),
  ];
  listProblems(findings, invocation);
  const missing = findings.filter(({ state }) => state === 'failed').length;
  if (options.check || (missing > 0 && !options.force)) {
    const message = `${missing > 0 ? `Stack ${name} lacks ${counted(missing, 'thing')}` : `Stack ${name} can be deployed`}. Nothing was changed. ${SEE_POLICY}`;
    const outcome = missing > 0 ? { errors: [{ scope: '', message }] } : { errors: [], message };
    return print({ command: 'deploy', targets: [], ...outcome, ...(invocation.json && { findings }) }, invocation);
  }

  const createTable = before?.resources.get('Table') === table || !tableExists;
  if (!createTable) note(`Table ${table} exists outside the stack, and is used as it is.`, invocation);
  const { code, template, roleFiles } = await packageStack(plan, outputFolder(options), createTable);

  for (const { provider, block, settings } of plan.config.scopes) {
    await definitionOf(provider).provision?.(block, settings, deadline);
  }

  const copyFrom = async (location: Config['store']) => {
    const from = await openStore({ ...location, region }, { readOnly: true });
    const to = await openStore({ table, region });
    try {
      const what = `Copying holds, any pause, host keys and history from ${from.name}`;
      if (from.rows) await step(what, () => copyStore(from, to, deadline));
    } finally {
      await Promise.all([from.close(), to.close()]);
    }
  };

  // Only a stack with no functions yet takes over the embedded store, so no sweep misses a hold, and none comes back later.
  const isNew = !before?.resources.has('Checks');
  const base =
    before && !isNew
      ? before
      : await step('Creating its bucket and table', () =>
          account.apply({ TemplateBody: JSON.stringify(foundation(plan, createTable)) }, before !== undefined),
        );
  if (isNew && 'path' in config.store) await copyFrom(config.store);

  const stack = await step('Deploying its functions. CloudFormation goes on even after Ctrl-C', async () => {
    await account.upload(base, code);
    return account.apply({ TemplateURL: await account.upload(base, template) }, true);
  });
  const usedTable = base.outputs.get('TableName') ?? table;
  if (usedTable !== table) {
    await copyFrom({ table: usedTable }).catch((error: unknown) => {
      throw new Error(`The stack now uses table ${table}. Give its holds and any pause again: ${messageOf(error)}`);
    });
  }
  await account.emptyBucket(stack, [code, template]);

  const clusters = isNew ? await clusterFindings({ ...site, roles: rolesOf(stack) }) : [];
  listProblems([...roleFiles.map((file) => roleFinding(file, stack.id)), ...clusters], invocation);
  note(`To let someone hold and wake but not reap, attach ${stack.outputs.get('HoldPolicyArn') ?? ''}.`, invocation);
  const scan = await step(`Stack ${name} is deployed. This is what it sees from inside Lambda`, () =>
    invokeStack(config, { command: 'scan' }),
  );
  const status = print({ ...scan, command: invocation.json ? 'deploy' : 'scan' }, invocation);
  if (status !== EXIT.done) note('The stack cannot see everything. "lastcall doctor" says more.', invocation);
  return status;
}

function stateFindings(name: string, region: string, status = ''): Finding[] {
  const command = (verb: string) => `aws cloudformation ${verb} --region ${region} --stack-name ${name}`;
  const fixes: [RegExp, string, string][] = [
    [/_IN_PROGRESS$/, 'Wait until that ends.', command('describe-stack-events')],
    [/^UPDATE_ROLLBACK_FAILED$/, 'Finish the rollback.', command('continue-update-rollback')],
    [/^(ROLLBACK|DELETE|CREATE_FAILED)/, 'Remove it first. The table is kept.', 'lastcall undeploy'],
  ];
  const [, advice, fix] = fixes.find(([pattern]) => pattern.test(status)) ?? [];
  return advice ? [{ check: `stack ${name}`, state: 'failed', message: `It is in ${status}. ${advice}`, fix }] : [];
}

const roleFinding = (file: string, stackId: string): Finding => ({
  check: 'assumed role',
  state: 'warning',
  message: 'Create or update it in its own account.',
  fix: `aws cloudformation deploy --stack-name lastcall-role --capabilities CAPABILITY_NAMED_IAM --template-file ${shellWord(file)} --parameter-overrides LastcallAccount=${stackId.split(':')[4] ?? ''}`,
});

/** Never wrapped, so that each command can be pasted. */
function listProblems(findings: Finding[], invocation: Invocation): void {
  const problems = findings.filter(({ state }) => state !== 'ok');
  for (const [index, { state, check, message, fix }] of problems.entries()) {
    note(`${index + 1}. ${state === 'failed' ? 'missing' : 'warning'}: ${check}: ${message}`, invocation);
    for (const command of fix?.split('\n') ?? []) note(`     ${command}`, invocation);
  }
}

export async function undeployCommand(_args: object, invocation: Invocation): Promise<number> {
  const address: StackAddress =
    invocation.stack === undefined ? await readConfig(invocation) : parseStackOption(invocation.stack);
  const name = address.stack;
  if (name === undefined) throw new UsageError('The config names no stack. Give one with --stack NAME@REGION.');
  const region = await settleRegion(address.deploy.region);
  const account = new StackAccount(name, region, Deadline.after(systemClock, LONGEST_DEPLOYMENT));
  const stack = await account.stack().catch(unreadable);
  if (!stack) throw new Error(`There is no stack ${name} in ${region}. Check AWS_PROFILE and deploy.region.`);

  const warn = (message: string) => note(`warning: ${message}`, invocation);
  const remove = async () => {
    // A broken stack must still be removable.
    const status = await invokeStack(address, { command: 'status' }).catch((error: unknown) =>
      warn(`The stack could not say whether an action is still open: ${messageOf(error)}`),
    );
    for (const target of status?.targets.filter(({ step }) => step === 'acting') ?? []) {
      warn(
        `The end of ${printable(target.name)} is not confirmed, and nothing will follow it up. Check that it has ended.`,
      );
    }
    await account.remove(stack);
  };
  await withProgress(invocation, () => `undeploy: removing stack ${name}`, remove);
  const table = stack.outputs.get('TableName') ?? '';
  return done(invocation, `Stack ${name} is removed. Table ${table} is kept, and the next deployment uses it again.`);
}
