// One invocation of `sweep`. The queue is a file of the very messages that SQS would be sent, one a line.
import { appendFileSync } from 'node:fs';
import { sweep } from '../../../shared/engine/sweep/sweep.ts';
import { openStore } from '../../../shared/store/open.ts';
import { packJobs } from '../../../shared/transport/sqs.ts';
import { deadline, job } from './job.ts';
import { startMeter } from './meter.ts';
import { standInEngine } from './stand-in.ts';

const sent = { messages: 0, bytes: 0, calls: 0 };
const queue = {
  async send(jobs) {
    for (const bodies of packJobs(jobs)) {
      const lines = `${bodies.join('\n')}\n`;
      appendFileSync(job.queueFile, lines);
      sent.calls += 1;
      sent.messages += bodies.length;
      sent.bytes += Buffer.byteLength(lines);
    }
  },
};

const store = await openStore({ table: job.table, endpoint: job.endpoint });
/** Looks at the heap as every tenth slice is handed out, and as every tenth page is reviewed. */
function watched(read) {
  let calls = 0;
  return async (...args) => {
    const result = await read(...args);
    if (calls++ % 10 === 0) meter.look();
    return result;
  };
}
const engine = standInEngine(job, { ...store, items: watched(store.items), page: watched(store.page) });
const meter = startMeter();
const { errors, listed, next } = await sweep(engine, queue, deadline);
const took = meter.read();
await store.close();
if (errors.length > 0 || next) throw new Error(`the sweep did not finish: ${errors[0]?.message}`);
console.log(JSON.stringify({ ...took, sent, listed: listed[engine.scopes[0].name] }));
