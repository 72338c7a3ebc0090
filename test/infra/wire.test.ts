// What passes between the CLI, the functions and the queue.
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { invokeStack, parseStackOption } from '../../shared/cli/stack.ts';
import { pageOfTargets, withinLimit } from '../../shared/lambda/paging.ts';
import { UsageError } from '../../shared/model/errors.ts';
import { BYTES_PER_CALL, packJobs } from '../../shared/transport/sqs.ts';
import { startFrontDoor } from '../rig/lambda-front-door.ts';

const view = (id, reason = '') => ({
  id,
  name: id,
  scope: 'lab',
  kind: 'host',
  verdict: 'idle',
  reasons: [reason],
  step: 'watching',
  blockedBy: [],
  blocks: [],
});
const sizeOf = (value) => Buffer.byteLength(JSON.stringify(value));

/** A `status` over these pages of the store. */
const statusOver =
  (pages) =>
  async ({ cursor = '0' }) => ({
    command: 'status',
    targets: pages[cursor],
    errors: [],
    next: pages[Number(cursor) + 1] && String(Number(cursor) + 1),
  });

test('jobs of any size are packed within the limits of SQS, and no target is lost', () => {
  const sizes = fc.array(fc.array(fc.nat(40_000), { minLength: 1, maxLength: 25 }), { maxLength: 14 });
  fc.assert(
    fc.property(sizes, (batches) => {
      const targetsOf = (batch, n) =>
        batch.map((size, m) => ({ id: `${n} ${m}\uffff`, detail: 'é'.repeat(size * (n % 2)) }));
      const jobs = batches.map((batch, n) => ({
        type: 'check',
        scope: 'lab',
        issuedAt: 1,
        targets: targetsOf(batch, n),
      }));
      const calls = packJobs(jobs);
      for (const bodies of calls) {
        expect(bodies.length).toBeLessThanOrEqual(10);
        expect(Buffer.byteLength(bodies.join(''))).toBeLessThanOrEqual(BYTES_PER_CALL);
        expect(bodies.join('').includes('\uffff')).toBe(false);
      }
      const ids = (all) => all.flatMap(({ targets }) => targets.map(({ id }) => id));
      expect(ids(calls.flat().map((body) => JSON.parse(body)))).toEqual(ids(jobs));
    }),
    { seed: 5, numRuns: 25 },
  );
});

test('pages of any size are answered within the limit, with each target once', async () => {
  const BYTES = 3000;
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.array(fc.nat(900), { maxLength: 20 }), { minLength: 1, maxLength: 4 }),
      async (sizes) => {
        const pages = sizes.map((page, n) => page.map((size, m) => view(`${size} ${n} ${m}`, 'é'.repeat(size))));
        const seen = [];
        let cursor;
        do {
          const reply = await pageOfTargets({ cursor }, statusOver(pages), BYTES);
          expect(sizeOf({ ...reply, next: undefined })).toBeLessThanOrEqual(BYTES);
          seen.push(...reply.targets.map(({ id }) => id));
          cursor = reply.next;
        } while (cursor);
        expect(seen.sort()).toEqual(
          pages
            .flat()
            .map(({ id }) => id)
            .sort(),
        );
      },
    ),
    { seed: 5, numRuns: 50 },
  );
});

test('an answer that cannot be asked for again is cut, and says so', () => {
  const reply = { command: 'reap', errors: [], targets: Array.from({ length: 100 }, (_, n) => view(String(n))) };
  expect(withinLimit(reply, 50_000)).toBe(reply);
  const cut = withinLimit(reply, 5000);
  expect(sizeOf(cut)).toBeLessThan(5000);
  expect(cut.errors[0].message).toContain(`${cut.targets.length} of its 100 targets`);
});

describe("the CLI's way to a stack", () => {
  const pages = [[view('a'), view('b')], [], [view('c')]];
  const entry = { at: '2030-01-31T18:00:00Z', event: 'held', reasons: [] };
  let door;
  const ask = (stack, payload = { command: 'status' }) => invokeStack(parseStackOption(stack), payload);

  beforeAll(async () => {
    door = await startFrontDoor({
      'paged-runbook': (payload) => pageOfTargets(payload, statusOver(pages)),
      'endless-runbook': ({ command }) => ({ command, targets: [], errors: [], history: [entry], next: 'more' }),
      'broken-runbook': () => ({ errorType: 'Sandbox.Timedout', errorMessage: 'Task timed out' }),
      'other-runbook': () => ({ hello: 'world' }),
    });
    process.env.AWS_ENDPOINT_URL_LAMBDA = door.endpoint;
  });
  afterAll(() => door.stop());

  test('follows every page, an empty one too, in the region that was named', async () => {
    expect(await ask('paged@eu-west-1')).toEqual({ command: 'status', targets: pages.flat(), errors: [] });
    expect(door.calls.at(-1).region).toBe('eu-west-1');
  });

  test('reads as much history as was asked for', async () => {
    expect(await ask('endless', { command: 'history' })).toMatchObject({ history: [entry], next: 'more' });
    expect((await ask('endless', { command: 'history', limit: '3' })).history).toHaveLength(3);
  });

  test.each([
    ['missing', /no function missing-runbook.*did not run/],
    ['broken', /Task timed out.*\/aws\/lambda\/broken-runbook/],
    ['other', /cannot read what other-runbook answered/],
  ])('says what is wrong with the stack %s', (stack, message) => expect(ask(stack)).rejects.toThrow(message));

  test('names the permission that a denied invoke lacks', async () => {
    const denied = { status: 403, headers: { 'x-amzn-errortype': 'AccessDeniedException' }, body: '{}' };
    door.intercept(
      () => true,
      () => denied,
      { times: 1 },
    );
    await expect(ask('paged')).rejects.toThrow(/lambda:InvokeFunction/);
  });

  test('--stack gives a name and a region, or a usage error', () => {
    fc.assert(
      fc.property(fc.oneof(fc.string(), fc.stringMatching(/^[a-z]{1,5}(@(us-east-1|mars|))?$/)), (text) => {
        let address;
        try {
          address = parseStackOption(text);
        } catch (error) {
          return error instanceof UsageError;
        }
        return [address.stack, address.deploy.region].filter(Boolean).join('@') === text.trim();
      }),
      { seed: 5 },
    );
    expect(() => parseStackOption('watch@mars')).toThrow(/NAME@us-east-1/);
  });
});
