import { relative } from 'node:path';
import { ALERT_TIME, CALL_TIME, type Run, startRun } from '../engine/engine.ts';
import { call } from '../engine/observe.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Finding } from '../model/provider.ts';
import { counted } from '../model/text.ts';
import { formatDuration, MINUTE } from '../model/time.ts';
import type { ScopedFinding } from '../report/reply.ts';
import { commonWorkOf, commonWorkWords } from '../report/work.ts';
import { failedWith, sampleScope } from './doctor-sample.ts';
import type { Answer, CommandContext } from './installation.ts';
import type { Arguments } from './request.ts';
import { pauseOf } from './status.ts';
import { chosenScopes } from './views.ts';

const DIAGNOSIS_TIME = MINUTE;
const LATE_AFTER_INTERVALS = 3;

/** Tries everything that a sweep depends on. It writes nothing, warns nobody and ends nothing. */
export async function doctorCommand(context: CommandContext, args: Arguments['doctor']): Promise<Answer> {
  const { installation, deadline } = context;
  const engine = await installation.engine();
  const runs = chosenScopes(engine.scopes, args.scope).map((scope) => startRun(engine, scope, deadline));
  const [ofStore, ofSinks, ...ofScopes] = await Promise.all([
    storeFindings(context),
    engine.alerts.diagnose(deadline.atMost(ALERT_TIME), { sendTest: args.sendTest }),
    ...runs.map(scopeFindings),
  ]);
  const findings: ScopedFinding[] = [
    configFinding(context),
    ...ofStore,
    ...ofSinks,
    ...ofScopes.flatMap((each) => each.findings),
    ...backgroundFindings(
      context,
      ofScopes.flatMap(({ seen }) => seen),
    ),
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
  const { interval, scopes } = installation.config;
  const deadline = context.deadline.atMost(2 * CALL_TIME);
  try {
    const store = await installation.store();
    const names = scopes.map(({ settings }) => settings.name);
    const [records, paused] = await Promise.all([
      store.records('scope', names, deadline),
      pauseOf({ installation, deadline }),
      store.history({ limit: 1 }, deadline),
    ]);
    await installation.tryStoreWrite(deadline);

    const findings: Finding[] = [{ check: 'store', state: 'ok', message: `${store.name} can be read and written` }];
    const age = deadline.clock.now() - Math.max(...[...records.values()].map(({ sweptAt }) => sweptAt));
    if (records.size > 0 && age > LATE_AFTER_INTERVALS * interval) {
      const message = `the last sweep was ${formatDuration(age)} ago, and the interval is ${formatDuration(interval)}`;
      const fix = 'Keep "lastcall sweep --watch" running, or check the schedule. A gap restarts every window.';
      findings.push({ check: 'sweeps', state: 'warning', message, fix });
    }
    if (paused) {
      const message = `every action has been paused since ${paused.since}`;
      findings.push({ check: 'pause', state: 'warning', message, fix: 'Run "lastcall resume".' });
    }
    return findings;
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return [failedWith('store', messageOf(error), 'Check the store block, the AWS credentials and the network path.')];
  }
}

function backgroundFindings({ installation }: CommandContext, seen: Heartbeat[]): Finding[] {
  const common = commonWorkOf(
    seen.map(({ target, ...heartbeat }) => ({ ...heartbeat, name: target.name, group: target.group?.id })),
    installation.config.scopes.map(({ settings }) => settings.policy.background),
  );
  if (!common) return [];
  const { finding, advice } = commonWorkWords(common);
  return [{ check: 'background', state: 'warning', message: finding, fix: `${advice} ${common.line}` }];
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
