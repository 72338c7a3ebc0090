// `doctor` for any cloud: the credentials, the listing, and each of the cloud's own trials. It never acts.
import type { Deadline } from '../../model/deadline.ts';
import type { Finding } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { ApiError } from '../../transport/json-api.ts';
import { groupByFinding, type ScopeSettings } from '../definition.ts';
import { reachableActions } from './abilities.ts';
import type { Trial, VmCloud, VmRef } from './cloud.ts';
import { candidates, type Inventory, readPage } from './inventory.ts';
import { isLeftOut } from './selection.ts';
import { detailOf, refOf, spelt, tagValue } from './vm.ts';

const allowed = (check: string): Finding => ({ check, state: 'ok', message: 'allowed' });

const isUnserved = (error: unknown) => error instanceof ApiError && error.status === 404;

function failure(cloud: VmCloud, check: string, error: unknown): Finding {
  const usual = isUnserved(error)
    ? `Check that ${cloud.key}.endpoint is right, and passes that call on.`
    : `Check that ${cloud.words.vendor} can be reached from here, and try again.`;
  const { message, fix = usual } = cloud.fault(error);
  return { check, state: 'failed', message, fix };
}

const aboutCase = ({ spelling }: VmCloud) => (spelling.key ? '' : ': tags are case-sensitive');

async function attempt(cloud: VmCloud, trial: Trial, where: VmRef, deadline: Deadline): Promise<Finding> {
  const check = trial.on === 'scope' ? trial.name : `${trial.name} in ${where.region}`;
  try {
    await trial.run(where, deadline);
    return allowed(check);
  } catch (error) {
    // A question that could not be put is no refusal.
    const onlyWarns = trial.neededFor === 'prices' || isUnserved(error);
    return { ...failure(cloud, check, error), ...(onlyWarns && { state: 'warning' }) };
  }
}

/** Reads on until it meets a machine that the scope selects. */
async function findSample(inventory: Inventory, region: string, deadline: Deadline) {
  const leftOut: Target[] = [];
  let sample: Target | undefined;
  let token: string | undefined;
  do {
    const page = await readPage(inventory.cloud, region, token, deadline);
    for (const target of await candidates(inventory, page.vms, deadline)) {
      if (isLeftOut(inventory.selection, detailOf(target))) leftOut.push(target);
      else sample ??= target;
    }
    token = page.nextToken;
  } while (!sample && token !== undefined);
  return { sample, leftOut };
}

async function diagnoseRegion(inventory: Inventory, trials: Trial[], region: string, deadline: Deadline) {
  const { cloud } = inventory;
  const listing = `${cloud.words.listing} in ${region}`;
  let found;
  try {
    found = await findSample(inventory, region, deadline);
  } catch (error) {
    return [failure(cloud, listing, error)];
  }
  const { sample, leftOut } = found;
  const where = sample ? refOf(sample) : { region, id: '' };
  const tried = trials.filter(({ on }) => on === 'region' || (on === 'instance' && sample));
  const findings = [allowed(listing), ...(await Promise.all(tried.map((one) => attempt(cloud, one, where, deadline))))];

  if (!sample) {
    const untried = trials.flatMap(({ on, name }) => (on === 'instance' ? name : [])).join(' and ');
    findings.push({
      check: `instances in ${region}`,
      state: 'warning',
      message: `The scope selects none${untried && `, so ${untried} could not be tried`}.`,
      fix: `If some should match, check ${cloud.words.filters}${aboutCase(cloud)}.`,
    });
  }
  if (leftOut.length > 0) {
    const named = leftOut.map((target) => `${target.name} (${detailOf(target).idleByDesign ?? ''})`);
    findings.push({ check: `left out in ${region}`, state: 'ok', message: `idle by design: ${named.join(', ')}` });
  }
  return findings;
}

/** Stopped machines count too, since it is only the spelling that is in doubt. Nothing is said of regions that cannot be listed. */
async function diagnoseGroupBy({ cloud, selection }: Inventory, key: string, deadline: Deadline): Promise<Finding[]> {
  const tag = { key, endedToo: true };
  const pages = await Promise.allSettled(selection.regions.map((region) => cloud.tagged(region, tag, deadline)));
  const tagged = pages.flatMap((page) => (page.status === 'fulfilled' ? page.value.vms : []));
  const count = tagged.filter(({ tags }) => tagValue(tags, key)).length;
  if (count === 0 && pages.some(({ status }) => status === 'rejected')) return [];
  const fix = `If some should have it, check its spelling${aboutCase(cloud)}.`;
  return [groupByFinding(`tag ${key}`, count, 'instance', fix)];
}

export async function diagnose(inventory: Inventory, scope: ScopeSettings, deadline: Deadline): Promise<Finding[]> {
  const { cloud, selection } = inventory;
  const check = `${cloud.words.vendor} credentials`;
  let credentials: Finding;
  try {
    credentials = { check, state: 'ok', message: await cloud.identify(deadline.atMost(deadline.remaining / 3)) };
  } catch (error) {
    credentials = failure(cloud, check, error);
    // Refused credentials would fail every other check the same way. A silent first region would not.
    if (cloud.fault(error).fix) return [credentials];
  }
  const needs = ['prices', ...(scope.mode === 'enforce' ? reachableActions(scope.policy) : [])];
  const trials = cloud.trials.filter(({ neededFor }) => !neededFor || needs.includes(neededFor));
  const anywhere = { region: selection.regions[0] ?? '', id: '' };
  const findings = await Promise.all([
    ...selection.regions.map((region) => diagnoseRegion(inventory, trials, region, deadline)),
    scope.groupBy === undefined ? [] : diagnoseGroupBy(inventory, spelt(cloud, scope.groupBy), deadline),
    ...trials.filter(({ on }) => on === 'scope').map((trial) => attempt(cloud, trial, anywhere, deadline)),
  ]);
  return [credentials, ...findings.flat()];
}
