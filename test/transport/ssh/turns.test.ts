import { expect, test } from '@jest/globals';
import { Deadline } from '../../../shared/model/deadline.ts';
import { HOUR, SECOND } from '../../../shared/model/time.ts';
import { ConnectionLimits, LOGINS_AT_ONCE, OPEN_CONNECTIONS } from '../../../shared/transport/ssh/limits.ts';
import { steppedClock } from './harness.ts';

const settle = () => new Promise(setImmediate);

function queueUp(count, take) {
  const clock = steppedClock();
  const turns = new ConnectionLimits();
  const admitted = [];
  const refused = [];
  for (let n = 0; n < count; n++) {
    take(turns, Deadline.after(clock, HOUR), n).then(
      (release) => admitted.push(release),
      (error) => refused.push(error.failure.cause),
    );
  }
  return { clock, admitted, refused };
}

test('a login gives its slot up when released, or after a second', async () => {
  const { clock, admitted } = queueUp(500, (turns, deadline) => turns.login(10 * SECOND, deadline));
  await settle();
  expect(admitted).toHaveLength(LOGINS_AT_ONCE);
  admitted[0]();
  admitted[0]();
  await settle();
  expect(admitted).toHaveLength(LOGINS_AT_ONCE + 1);
  clock.pass(SECOND);
  await settle();
  expect(admitted).toHaveLength(2 * LOGINS_AT_ONCE + 1);
});

test('open connections are capped, and those still waiting at their deadline give up', async () => {
  const { clock, admitted, refused } = queueUp(OPEN_CONNECTIONS + 2, (turns, deadline) => turns.connection(deadline));
  await settle();
  clock.pass(HOUR);
  await settle();
  expect(admitted).toHaveLength(OPEN_CONNECTIONS);
  expect(refused).toEqual(['no time left', 'no time left']);
});

test('a queue at one server holds up no other', async () => {
  const { admitted } = queueUp(21, (turns, deadline, n) => turns.handshake(n < 20 ? 'a:22' : 'a:2222', deadline));
  await settle();
  expect(admitted).toHaveLength(6);
});
