import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { afterEach, describe, expect, test } from '@jest/globals';
import { Deadline } from '../../../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../../../shared/model/time.ts';
import { dask } from '../../../shared/providers/dask/definition.ts';
import { SharedReads } from '../../../shared/providers/dask/observe.ts';
import { LARGEST_PAGE, TunnelAgent } from '../../../shared/providers/dask/scheduler.ts';

const within = (duration = MINUTE) => Deadline.after(systemClock, duration);

describe('HTTP through a tunnel', () => {
  let server, agent;
  let opened;

  async function serve(handler) {
    server = createServer(handler);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    opened = 0;
    agent = new TunnelAgent({ open: async () => (opened++, connect(server.address().port, '127.0.0.1')) }, within());
  }

  afterEach(() => {
    agent.destroy();
    server.close().closeAllConnections();
  });

  test('sends the retirement down the tunnel that the check has opened', async () => {
    await serve((request, response) => request.pipe(response));
    await agent.send('/', undefined, within());
    expect(await agent.send('/', { workers: ['a'] }, within())).toEqual({ status: 200, text: '{"workers":["a"]}' });
    expect(opened).toBe(1);
  });

  test.each([
    ['before its headers', () => {}],
    ['in its body', (_request, response) => response.write('<table>')],
  ])('gives up on a reply that stalls %s', async (_where, handler) => {
    await serve(handler);
    await expect(agent.send('/', undefined, within(100))).rejects.toThrow(/did not finish|no time|abort/);
  });

  test('refuses a page past the limit', async () => {
    await serve((_request, response) => response.end(Buffer.alloc(LARGEST_PAGE + 1)));
    await expect(agent.send('/', undefined, within())).rejects.toThrow('over the limit of 32 MiB');
  });
});

describe('shared reads', () => {
  test('serve those who ask during a read with one later read', async () => {
    const reads = new SharedReads();
    const finishers = [];
    let onStart;
    const nextStart = () => new Promise((resolve) => (onStart = resolve));
    const ask = () => reads.read('demo', within(), () => new Promise((resolve) => onStart(finishers.push(resolve))));

    const early = [ask(), ask()];
    await nextStart();
    const late = [ask(), ask()];
    finishers[0]('before');
    await nextStart();
    finishers[1]('after');

    expect(await Promise.all([...early, ...late])).toEqual(['before', 'before', 'after', 'after']);
  });

  test('do not keep a failure', async () => {
    const reads = new SharedReads();
    await expect(reads.read('demo', within(), () => Promise.reject(new Error('down')))).rejects.toThrow('down');
    expect(await reads.read('demo', within(), async () => 'up')).toBe('up');
  });
});

describe('the dask block', () => {
  test('keeps one worker by default', () => {
    expect(dask.schema.parse({})).toEqual({ minWorkers: 1 });
  });

  test.each([{ minWorkers: -1 }, { minWorkers: 1.5 }, { clusters: ['ml-*'] }, { minworkers: 1 }])(
    'refuses %j',
    (block) => {
      expect(dask.schema.safeParse(block).success).toBe(false);
    },
  );
});
