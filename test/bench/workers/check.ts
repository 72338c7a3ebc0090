// One warm `check` function that gets every message. As on Lambda, each invocation opens and closes its own store.
import { createReadStream } from 'node:fs';
import { runJob } from '../../../shared/engine/jobs.ts';
import { MESSAGES_AT_ONCE } from '../../../shared/lambda/contract.ts';
import { openStore } from '../../../shared/store/open.ts';
import { deadline, job } from './job.ts';
import { startMeter } from './meter.ts';
import { standInEngine } from './stand-in.ts';

/** Reads no further ahead than one chunk, which readline would. */
async function* batchesOf(file) {
  let rest = '';
  for await (const chunk of createReadStream(file, 'utf8')) {
    const lines = (rest + chunk).split('\n');
    while (lines.length > MESSAGES_AT_ONCE) yield lines.splice(0, MESSAGES_AT_ONCE);
    rest = lines.join('\n');
  }
  if (rest) yield rest.trimEnd().split('\n');
}

const engine = standInEngine(job);
const meter = startMeter();
let invocations = 0;
for await (const bodies of batchesOf(job.queueFile)) {
  const store = await openStore({ table: job.table, endpoint: job.endpoint });
  const errors = await Promise.all(bodies.map((body) => runJob({ ...engine, store }, JSON.parse(body), {}, deadline)));
  await store.close();
  if (errors.flat().length > 0) throw new Error(`a check failed: ${errors.flat()[0].message}`);
  if (++invocations % 100 === 0) meter.look();
}
const took = meter.read();
console.log(JSON.stringify({ ...took, invocations }));
