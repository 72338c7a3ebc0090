// Computed from figures measured here and AWS's list prices and default quotas. Nothing in it ran on AWS.
import { DEPLOY_DEFAULTS } from '../../shared/config/deploy.ts';
import { ITEM_PARTITIONS } from '../../shared/store/table.ts';
import { amount, atMost, note } from './figures.ts';

const TARGETS = 100_000;
const INTERVAL_SECONDS = 300;
const SWEEPS_A_MONTH = (730 * 3600) / INTERVAL_SECONDS;
const MOST_DOLLARS = 0.02;
/** A whole vCPU, and so as much as one Node thread can use. */
const MB_PER_VCPU = 1769;
const MEMORY_SIZES = [512, 768, 1024, 1280, 1536];

/** US dollars in us-east-1, on demand, on arm64, with no free tier. */
const PRICES = { gbSecond: 0.0000133334, invocation: 0.2e-6, writeUnit: 0.625e-6, readUnit: 0.125e-6, sqs: 0.4e-6 };
const BYTES_PER = { writeUnit: 1024, readUnit: 4096, sqs: 64 * 1024 };

/** What cannot be measured without AWS. */
export const ASSUMED = {
  /** How much longer Lambda's vCPU takes than a core of this machine. */
  slowdown: 1.5,
  /** Seconds in which a check invocation only waits: for logins, nvidia-smi and the table. */
  checkWait: 2,
  /** Seconds that EC2 takes over one page of DescribeInstances, and that one call to DynamoDB or SQS takes. */
  page: 0.5,
  call: 0.02,
  /** Calls to DynamoDB or SQS that the sweep has under way together. */
  callsAtOnce: 8,
};

function project({ count, sweep, check, listing, probeCpuMs }, memoryMB, regions) {
  const scale = TARGETS / count;
  const onLambda = (cpuSeconds) => (cpuSeconds * ASSUMED.slowdown) / Math.min(1, memoryMB / MB_PER_VCPU);
  const pages = TARGETS / listing.pageSize;
  const calls = (sweep.requests.BatchGetItem + sweep.requests.Query + sweep.sent.calls) * scale;
  // The regions of a scope are listed side by side, and the pages of a region in turn. A page is read while the next is
  // awaited. Only the CPU time between a reply and the next request adds to the wait.
  const waiting = (pages * (ASSUMED.page + onLambda(listing.gapSeconds))) / regions;
  const reading = onLambda((TARGETS * listing.cpuMs) / 1000);
  const sweepParts = {
    [`listing: the longer of ${amount(waiting, 's')} for pages, which come in turn, and ${amount(reading, 's')} of reading them`]:
      Math.max(waiting, reading),
    'handing out checks and reviewing':
      onLambda(sweep.cpuSeconds * scale) + (calls * ASSUMED.call) / ASSUMED.callsAtOnce,
  };
  const sweepSeconds = Object.values(sweepParts).reduce((sum, seconds) => sum + seconds);
  const invocations = check.invocations * scale;
  const checkSeconds =
    onLambda((check.cpuSeconds + (count * probeCpuMs) / 1000) / check.invocations) + ASSUMED.checkWait;

  const writes = (check.requests.UpdateItem + check.requests.PutItem) * scale;
  const writeUnits = writes * Math.ceil(check.itemBytes / BYTES_PER.writeUnit);
  // A batch read rounds each item up; a query rounds only its page.
  const itemUnits = check.itemBytes / BYTES_PER.readUnit;
  const readUnits = TARGETS * (Math.ceil(itemUnits) + itemUnits);
  const billed = (requests) => requests * Math.ceil((sweep.sent.bytes * scale) / requests / BYTES_PER.sqs);
  const sqsRequests = billed(sweep.sent.calls * scale) + billed(invocations) + invocations;
  const gbSeconds = ((sweepSeconds + invocations * checkSeconds) * memoryMB) / 1024;
  const perSweep = {
    'DynamoDB writes': writeUnits * PRICES.writeUnit,
    'DynamoDB reads': readUnits * PRICES.readUnit,
    Lambda: gbSeconds * PRICES.gbSecond + invocations * PRICES.invocation,
    SQS: sqsRequests * PRICES.sqs,
  };
  const dollars = Object.entries(perSweep).map(([name, cost]) => [name, (cost * SWEEPS_A_MONTH) / TARGETS]);

  const concurrency = (invocations * checkSeconds) / INTERVAL_SECONDS;
  const rate = (amount) => amount / INTERVAL_SECONDS;
  const quotaShares = {
    'the 4,000 write or 12,000 read units a second of a new on-demand table': rate(
      writeUnits / 4000 + readUnits / 12_000,
    ),
    "a partition's 1,000 write or 3,000 read units a second":
      rate(writeUnits / 1000 + readUnits / 3000) / ITEM_PARTITIONS.length,
    "an account's 1,000 concurrent Lambda invocations": concurrency / 1000,
    "EC2's 20 Describe calls a second in a region": rate(pages / regions) / 20,
  };
  // Checks run while the sweep goes on, so the last one ends an invocation after it.
  const seconds = sweepSeconds + checkSeconds;
  const checkConcurrency = Math.ceil((invocations * checkSeconds) / sweepSeconds);
  return { seconds, sweepParts, dollars, concurrency, checkConcurrency, quotaShares };
}

export function printEstimate(measured) {
  const { count, check, listing, probeCpuMs } = measured;
  note(
    `ESTIMATE for ${amount(TARGETS, 'targets')} on Lambda, from the run of ${amount(count, '')}. It was not run on AWS.`,
  );
  note(
    `Measured: items of ${check.itemBytes} bytes; ${amount(probeCpuMs, 'ms')} of CPU a probe, and ${amount(listing.cpuMs, 'ms')} to list an instance.`,
  );
  note(`${amount(listing.gapSeconds * 1000, 'ms')} of CPU pass between a page's arrival and the request for the next.`);
  note(
    `Assumed: a vCPU ${ASSUMED.slowdown} times slower than a core here, ${ASSUMED.page} s an EC2 page, ${ASSUMED.call} s another call,`,
  );
  note(
    `${ASSUMED.checkWait} s of waiting in a check invocation. Left out: logs, alarms, storage, NAT and data transfer.`,
  );

  const regions = 4;
  // Waiting is billed by memory, so the least that keeps up is the cheapest.
  const keepsUp = (memory) => project(measured, memory, regions).seconds <= INTERVAL_SECONDS;
  const memoryMB = MEMORY_SIZES.find(keepsUp) ?? MB_PER_VCPU;
  const sized = project(measured, memoryMB, regions);
  const settings = `memoryMB: ${memoryMB} and checkConcurrency: ${sized.checkConcurrency}`;
  atMost(`estimated time over ${regions} regions, with ${settings}`, sized.seconds, INTERVAL_SECONDS, {
    unit: 's',
    of: 'one interval',
  });
  const alone = project(measured, MB_PER_VCPU, 1);
  atMost(`the same in one region, with memoryMB: ${MB_PER_VCPU}`, alone.seconds, INTERVAL_SECONDS, {
    unit: 's',
    of: 'one interval',
  });
  for (const [part, seconds] of Object.entries(alone.sweepParts)) note(`  ${amount(seconds, 's')} ${part}`);
  const dollars = sized.dollars.reduce((sum, [, cost]) => sum + cost, 0);
  atMost('estimated cost of a target-month', dollars, MOST_DOLLARS, { unit: '$' });
  note(sized.dollars.map(([name, cost]) => `${name} ${amount(cost, '$')}`).join(', '));

  const defaults = project(measured, DEPLOY_DEFAULTS.memoryMB, regions);
  const share = Math.max(defaults.seconds / INTERVAL_SECONDS, defaults.concurrency / DEPLOY_DEFAULTS.checkConcurrency);
  note(`The defaults of memoryMB and checkConcurrency keep up with about ${amount(TARGETS / share, 'targets')}.`);
  const quotas = Object.entries(sized.quotaShares).sort(([, one], [, other]) => other - one);
  for (const [index, [quota, used]] of quotas.entries()) {
    note(`${index === 0 ? 'The first quota to bind' : 'Then'}, at ${amount(TARGETS / used, 'targets')}: ${quota}`);
  }
}
