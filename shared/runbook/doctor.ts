import { relative } from 'node:path';
import pLimit from 'p-limit';
import { ALERT_TIME, BATCH_SIZE, call, CALL_TIME, type Run, startRun } from '../engine/engine.ts';
import { readItems } from '../engine/leases.ts';
import { observeAfresh } from '../engine/observe.ts';
import { listSlice } from '../engine/sweep/sweep.ts';
import { groupBy } from '../model/collections.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import { type Heartbeat, heartbeatOf } from '../model/heartbeat.ts';
import type { Finding } from '../model/provider.ts';
import { BLOCK_CODES, fullName, labelOf, type Target } from '../model/target.ts';
import { counted } from '../model/text.ts';
import { formatDuration, MINUTE } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import { chooseAction } from '../policy/units.ts';
import { isEnded, longestGap } from '../policy/window.ts';
import type { ScopedFinding } from '../report/reply.ts';
import { pausesIn } from '../report/view.ts';
import { commonWorkOf, commonWorkWords } from '../report/work.ts';
import { type Answer, chosenScopes, type CommandContext, settingsOf } from './installation.ts';
import { linkFindings } from './link.ts';
import { pausesOf, timeSinceSweep } from './status.ts';

const DIAGNOSIS_TIME = MINUTE;

/** Tries everything that a sweep depends on. It writes nothing, warns nobody and ends nothing. */
export async function doctorCommand(
  context: CommandContext,
  args: { scope?: string; sendTest?: boolean },
): Promise<Answer> {
  const { installation, deadline } = context;
  const engine = await installation.engine();
  const runs = chosenScopes(engine.scopes, args.scope).map((scope) => startRun(engine, scope, deadline));
  const [ofStore, ofSinks, ofLinks, ...ofScopes] = await Promise.all([
    storeFindings(context),
    engine.alerts.diagnose(deadline.atMost(ALERT_TIME), { sendTest: args.sendTest }),
    linkFindings(context),
    ...runs.map(scopeFindings),
  ]);
  const seen = ofScopes.flatMap((each) => each.seen);
  const findings: ScopedFinding[] = [
    configFinding(context),
    ...ofStore,
    ...ofSinks,
    ...ofLinks,
    ...ofScopes.flatMap((each) => each.findings),
    ...backgroundFindings(context, seen),
  ];
  const errors = findings
    .filter(({ state }) => state === 'failed')
    .map(({ scope = '', check, message, fix }) => ({ scope, message: `${check}: ${message} Fix: ${fix ?? ''}` }));
  return { findings, errors };
}

function configFinding({ installation: { config } }: CommandContext): Finding {
  const armed = config.scopes.filter(({ settings }) => settings.mode === 'enforce').length;
  const scopes = `${counted(config.scopes.length, 'scope')}, ${armed === 0 ? 'none' : armed} under enforce`;
  return { check: 'config', state: 'ok', message: `${relative(config.folder, config.file)}: ${scopes}` };
}

async function storeFindings(context: CommandContext): Promise<Finding[]> {
  const { installation } = context;
  const { interval } = installation.config;
  const deadline = context.deadline.atMost(2 * CALL_TIME);
  try {
    const store = await installation.store();
    const [age, pauses] = await Promise.all([
      timeSinceSweep({ installation, deadline }, settingsOf(context)),
      pausesOf({ installation, deadline }),
      store.history({ limit: 1 }, deadline),
    ]);
    await installation.tryStoreWrite(deadline);

    const findings: Finding[] = [{ check: 'store', state: 'ok', message: `${store.name} can be read and written` }];
    if (age < Infinity && age > longestGap({ interval })) {
      const message = `the last sweep was ${formatDuration(age)} ago, and the interval is ${formatDuration(interval)}`;
      const fix = 'Keep "lastcall sweep --watch" running, or check the schedule. A gap restarts every window.';
      findings.push(warning('sweeps', message, fix));
    }
    for (const { where, since, resume } of pausesIn(pauses)) {
      findings.push(warning('pause', `every action${where} has been paused since ${since}`, `Run "${resume}".`));
    }
    return findings;
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const fix =
      'path' in installation.config.store
        ? 'Check store.path, and who may write there.'
        : 'Check the store block, the network path, and that the AWS credentials allow reads, dynamodb:PutItem and UpdateItem.';
    return [failedWith('store', messageOf(error), fix)];
  }
}

function backgroundFindings(context: CommandContext, seen: Heartbeat[]): Finding[] {
  const common = commonWorkOf(
    seen.map(({ target, ...heartbeat }) => ({ ...heartbeat, name: labelOf(target), group: target.group?.id })),
    settingsOf(context).map(({ policy }) => policy.background),
  );
  if (!common) return [];
  const { finding, advice } = commonWorkWords(common);
  return [warning('background', finding, `${advice} ${common.line}`)];
}

async function scopeFindings(run: Run): Promise<{ findings: ScopedFinding[]; seen: Heartbeat[] }> {
  const [diagnosed, { findings: sampled, seen }] = await Promise.all([providerFindings(run), sampleScope(run)]);
  // What fails a credential or a permission fails the listing too, and is said once.
  const isExplained = diagnosed.some(({ state }) => state === 'failed');
  const further = sampled.filter(({ check, state }) => !(isExplained && check === 'listing' && state === 'failed'));
  return { findings: [...diagnosed, ...further].map((finding) => ({ scope: run.scope.name, ...finding })), seen };
}

async function providerFindings(run: Run): Promise<Finding[]> {
  const { provider } = run.scope;
  try {
    return await call(run, 'the diagnosis', async (by) => (await provider.diagnose?.(by)) ?? [], DIAGNOSIS_TIME);
  } catch (error) {
    return [failedWith(provider.key, messageOf(error), 'Check the credentials, and the network path to the provider.')];
  }
}

export const MOST_LISTED = 10_000;
export const MOST_SAMPLES = 100;
const MOST_RECALLED = 1000;
/** A pod that does not run, or a host that we stopped, says nothing about the login. */
const TRIES = 3;

/** Lists the scope, and probes one machine for each place and owner, since those decide the route and the key. */
async function sampleScope(run: Run): Promise<{ findings: Finding[]; seen: Heartbeat[] }> {
  const { targets, refused, cursor } = await listSlice(run, undefined, MOST_LISTED);
  const machines = targets.filter(({ kind }) => TRAITS[kind].machine);
  const alike = [...groupBy(machines, ({ place, owner }) => JSON.stringify([place, owner])).values()];
  const probed = await pLimit(BATCH_SIZE).map(alike.slice(0, MOST_SAMPLES), (candidates) => probeOne(run, candidates));
  const sampled = probed.flatMap(({ seen }) => seen ?? []);
  const isPartial = cursor !== undefined || alike.length > MOST_SAMPLES;
  const findings = [
    ...run.errors.map(({ message }) => failedWith('listing', message, "Check the scope's block and its credentials.")),
    ...(run.errors.length === 0 ? [listingFinding(targets.length, cursor !== undefined)] : []),
    ...refused.map((text) => warning('entry', text, 'Correct the entry, or remove it.')),
    ...probed.map(({ finding }) => finding),
    ...(isPartial ? [warning('ssh', 'not every place and owner was tried', '"lastcall scan" looks at all.')] : []),
    ...blockedActionFindings(run, machines),
    ...teamFindings(run, targets),
  ];
  return { findings, seen: await knownHeartbeats(run, machines, sampled) };
}

/** What sweeps have recorded, and before the first of them a few more probes, if a sample was quiet. */
async function knownHeartbeats(run: Run, machines: Target[], sampled: Heartbeat[]): Promise<Heartbeat[]> {
  const others = machines.filter(({ id }) => !sampled.some((seen) => seen.id === id)).slice(0, MOST_RECALLED);
  const stored = await storedOf(run, others);
  const recalled = others.flatMap(({ id }) => heartbeatOf(stored?.get(id)) ?? []).filter((each) => !isEnded(each));
  if (!sampled.some(({ verdict }) => verdict === 'quiet')) return [...sampled, ...recalled];
  const unseen = others.filter(({ id }) => !stored?.has(id)).slice(0, BATCH_SIZE);
  const subjects = unseen.map((target) => ({ target, previous: undefined }));
  return [...sampled, ...recalled, ...(await observeAfresh(run, subjects))];
}

/** The store's own finding tells of a failure here, and a probe does without the pinned key. */
function storedOf(run: Run, targets: Target[]) {
  return readItems({ ...run, deadline: run.deadline.atMost(CALL_TIME) }, targets).catch(() => undefined);
}

function listingFinding(count: number, hasMore: boolean): Finding {
  return count > 0
    ? { check: 'listing', state: 'ok', message: `${hasMore ? 'at least ' : ''}${counted(count, 'target')}` }
    : warning('listing', 'the scope selects nothing now', 'If it should, check its filters and the scopes before it.');
}

function teamFindings({ scope: { teamBy } }: Run, targets: Target[]): Finding[] {
  if (teamBy === undefined || targets.length === 0 || targets.some(({ team }) => team !== undefined)) return [];
  return [warning('teamBy', `no target has a team by ${teamBy}`, 'Check its spelling and case, or tag them.')];
}

async function probeOne(run: Run, candidates: [Target, ...Target[]]): Promise<{ finding: Finding; seen?: Heartbeat }> {
  const [{ kind, place, owner }] = candidates;
  const check = [TRAITS[kind].reachedByApi ? 'evidence' : 'ssh', place && `(${place})`, owner && `for ${owner}`]
    .filter(Boolean)
    .join(' ');
  const tried = candidates.slice(0, TRIES);
  const stored = await storedOf(run, tried);
  for (const target of tried) {
    const [seen] = await observeAfresh(run, [{ target, previous: heartbeatOf(stored?.get(target.id)) }]);
    if (!seen || !couldBeProbed(seen)) continue;
    const finding = { check, ...probeFinding(seen) };
    if (finding.state !== 'failed') return { finding, seen };
    const { provider } = run.scope;
    const other = provider.otherWayIn?.(target, run.deadline.atMost(provider.timing.observe));
    return { finding: { ...finding, fix: (await other?.catch(() => undefined)) ?? finding.fix }, seen };
  }
  const names = tried.map(fullName).join(', ');
  return {
    finding: warning(check, `no probe was possible, as none of these runs: ${names}`, 'Try again once one does.'),
  };
}

function couldBeProbed({ verdict, decision, cause }: Heartbeat): boolean {
  return decision.step !== 'confirmed' && verdict !== 'pending' && verdict !== 'orphaned' && cause !== 'terminating';
}

const FIXES_BY_CAUSE: Record<string, string> = {
  'no usable key': 'Name a key in ssh.identityFile, or load one into the ssh agent.',
  'wrong key or user': 'Set ssh.user and ssh.identityFile to a login that works from here.',
  'host key changed': 'Find out why it changed, before you trust the new key.',
  'no answer': 'Try ssh to it from here. If it is only slow, raise ssh.timeout.',
};

function probeFinding({ target, verdict, reasons, contact, cause }: Heartbeat): Omit<Finding, 'check'> {
  const [name, why] = [fullName(target), reasons.join('; ')];
  if (contact === 'answered' && verdict !== 'unknown')
    return { state: 'ok', message: `${name} answered, and is ${verdict}` };
  if (TRAITS[target.kind].reachedByApi) {
    const fix = 'Mend that, or wait if it has only just started. Until then it is never idle.';
    return { state: 'warning', message: `${name} is unknown: ${why}`, fix };
  }
  if (contact === 'answered') {
    const fix = 'Make that signal readable to the ssh user. Until then the target is never idle.';
    return { state: 'warning', message: `${name} answered, but ${why}`, fix };
  }
  const fix = FIXES_BY_CAUSE[cause ?? ''] ?? 'Mend that, and try ssh to it from here with the same user and key.';
  return { state: 'failed', message: why.includes(labelOf(target)) ? why : `${name}: ${why}`, fix };
}

/** Blocks that a listing already shows. Otherwise the user would meet them only once a target is due. */
function blockedActionFindings({ scope: { policy } }: Run, machines: Target[]): Finding[] {
  if (policy.onIdle === 'alert') return [];
  const blocked = machines.flatMap((target) => {
    const { block } = chooseAction(target, policy.onIdle, policy);
    return block ? [{ name: fullName(target), ...block }] : [];
  });
  return [...groupBy(blocked, ({ code }) => code).values()].map((same) => {
    const [{ name, code, message }] = same;
    const who = same.length > 1 ? `${name} and ${same.length - 1} more` : name;
    return warning(`action (${code})`, `${who} would not be ended when idle: ${message}`, BLOCK_CODES[code]);
  });
}

function warning(check: string, message: string, fix: string): Finding {
  return { check, state: 'warning', message, fix };
}

function failedWith(check: string, message: string, fix: string): Finding {
  return { check, state: 'failed', message, fix };
}
