// The store, the sink and the queue, each with its faults, and each reporting to the ledger what really happened.
import { MINUTE } from '../../shared/model/time.ts';

export function faultyStore(history, store, isReal) {
  const { ledger, timeline } = history;
  const call = (what, deadline, request, { landed, repeatable } = {}) => {
    const send = isReal ? () => timeline.real(request) : request;
    const effect = landed ? () => send().then((result) => (landed(result), result)) : send;
    return deadline.clock.call(what, deadline, effect, { takes: history.latency(), repeatable });
  };
  return {
    name: store.name,
    take: (lease, by) => call('taking a lease', by, () => store.take(lease, by), { repeatable: true }),
    write: (lease, item, then, by) =>
      call(`writing ${item.id}`, by, () => store.write(lease, item, then, by), {
        landed: (isWritten) => ledger.wrote(by.clock, lease, item, then, isWritten),
        repeatable: then === 'keep',
      }),
    release: (lease, by) => call('releasing a lease', by, () => store.release(lease, by), { repeatable: true }),
    items: (ids, by) => call('reading items', by, () => store.items(ids, by)),
    page: (cursor, by) => call('reading a page', by, () => store.page(cursor, by)),
    history: (query, by) => call('reading the history', by, () => store.history(query, by)),
    records: (kind, keys, by) => call(`reading ${kind} records`, by, () => store.records(kind, keys, by)),
    update: (kind, key, change, by) =>
      call(`updating a ${kind} record`, by, () => store.update(kind, key, change, by), { repeatable: true }),
    audit: (entries, by) =>
      call(`auditing ${entries[0].event}`, by, () => store.audit(entries, by), {
        landed() {
          for (const entry of entries) ledger.audited(by.clock, entry);
          if (entries[0].event === 'acted') history.reach('audit', entries[0].target);
        },
        repeatable: true,
      }),
  };
}

export function faultySink(history) {
  const { world, ledger, timeline, scenario } = history;
  return {
    async send(whole, deadline) {
      const lost = whole.targets.filter(({ owner }) => owner === scenario.unreachable);
      const alert = { ...whole, targets: whole.targets.filter((target) => !lost.includes(target)) };
      const deliver = () => {
        if (world.sinkDownUntil > timeline.now) {
          history.count('fault: sink down');
          throw new Error('the sink is down');
        }
        if (lost.length > 0) history.count("fault: an owner's sink down");
        if (lost.length > 0 && alert.targets.length === 0) return;
        ledger.delivered(deadline.clock, alert);
        if (alert.kind === 'warned') history.reach('warning', alert.targets[0].id);
      };
      try {
        await deadline.clock.call(`sending a ${alert.kind} alert`, deadline, deliver, { takes: history.latency() });
        const undelivered = lost.map(({ id }) => id);
        return { delivered: lost.length === 0, undelivered, errors: lost.map(() => "its owner's sink is down") };
      } catch (error) {
        return { delivered: false, undelivered: whole.targets.map(({ id }) => id), errors: [error.message] };
      }
    },
  };
}

/** Like SQS: at least once, in no order, and again after a failure. It also loses messages, which SQS does not. */
export function faultyQueue(history, receive) {
  const { dice, timeline, scenario } = history;
  const lateBy = (longest) => Math.max(0, Math.min(dice.upTo(longest), history.stormEnds - timeline.now));

  function post(body, delay) {
    timeline.at(timeline.now + delay, () => {
      let isDone = false;
      receive(JSON.parse(body)).then((errors) => (isDone = !errors.some(({ unfinished }) => unfinished)));
      const visibleAt = timeline.now + 3 * MINUTE;
      if (visibleAt < history.stormEnds) timeline.at(visibleAt, () => isDone || post(body, 0));
    });
  }

  return {
    send(jobs, deadline, delay = 0) {
      const accept = () => {
        for (const body of jobs.map((job) => JSON.stringify(job))) {
          if (history.strikes('duplicate message', 3)) post(body, delay + lateBy(dice.pick([2000, scenario.interval])));
          if (history.strikes('late message', 3)) post(body, delay + lateBy(4 * scenario.interval));
          else if (!history.strikes('lost message', 2)) post(body, delay + dice.upTo(500));
        }
      };
      return deadline.clock.call('queueing', deadline, accept, { repeatable: true });
    },
  };
}
