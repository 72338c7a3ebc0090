// The real ec2 provider's listing, whose XML the stand-in of the other workers is spared.
import { subscribe } from 'node:diagnostics_channel';
import { compose } from '../../../shared/compose/installation.ts';
import { parseConfig } from '../../../shared/config/load.ts';
import { providerDefinitions } from '../../../shared/providers/registry.ts';
import { deadline, job, log } from './job.ts';
import { cpuSeconds } from './usage.js';

process.env.AWS_ENDPOINT_URL = job.endpoint;
const scopes = [{ name: 'gpu-dev', ec2: { regions: ['us-east-1'], tags: { team: 'ml-*' } } }];
const config = parseConfig(JSON.stringify({ store: { table: 'unused' }, scopes }), 'lastcall.yml', providerDefinitions);
const installation = compose(config, { log });
const [{ provider }] = (await installation.engine()).scopes;

/** CPU seconds from the start of each reply until the next request has left, which no waiting can hide. */
const gaps = [];
let repliedAt = 0;
subscribe('http.client.response.finish', () => (repliedAt = cpuSeconds()));
subscribe('http.client.request.start', ({ request }) =>
  request.once('finish', () => gaps.push(cpuSeconds() - repliedAt)),
);

let page;
async function listPages(pages) {
  const before = cpuSeconds();
  gaps.length = 0;
  for (let n = 0; n < pages; n++) page = await provider.list(page?.cursor, deadline);
  if (page.errors.length > 0) throw new Error(page.errors[0]);
  const pageSize = page.targets.length;
  const gapSeconds = gaps.reduce((sum, gap) => sum + gap, 0) / gaps.length;
  return { cpuMs: ((cpuSeconds() - before) * 1000) / pages / pageSize, gapSeconds, pageSize, model: page.targets[0] };
}

await listPages(job.pages / 2);
console.log(JSON.stringify(await listPages(job.pages)));
await installation.close();
