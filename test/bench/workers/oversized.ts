import { connect } from 'node:net';
import { withinLimit } from '../../../shared/lambda/paging.ts';
import { TunnelAgent } from '../../../shared/providers/dask/scheduler.ts';
import { hintsOf } from '../../../shared/providers/events.ts';
import { deadline, job } from './job.ts';
import { cpuSeconds, peakMiB } from './usage.js';

const many = (count, make) => Array.from({ length: count }, (_, n) => make(`worker-${n}`));

/** Each gives what lastcall says of it. */
const parts = {
  // About the 6 MB that an invoke may bring.
  'an event'() {
    const hints = many(100_000, (name) => ({ kind: 'pod', namespace: 'default', name }));
    return new Promise((resolve) => hintsOf({ source: 'lastcall.forwarder', detail: { hints } }, resolve));
  },
  'a runbook answer'() {
    const targets = many(100_000, (name) => ({ id: name, name, reasons: [name.repeat(30)] }));
    return withinLimit({ command: 'sweep', targets, errors: [] }).errors[0]?.message;
  },
  'a page from Dask'() {
    const agent = new TunnelAgent({ open: async () => connect(job.port, '127.0.0.1') }, deadline);
    return agent.send('/', undefined, deadline).catch((error) => error.message);
  },
};

const said = String(await parts[job.part]());
console.log(JSON.stringify({ said, seconds: process.uptime(), cpuSeconds: cpuSeconds(), peakMiB: peakMiB() }));
