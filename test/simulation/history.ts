import { checkHinted } from '../../shared/engine/events.ts';
import { runJob } from '../../shared/engine/jobs.ts';
import { sweep } from '../../shared/engine/sweep/sweep.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { UsageError } from '../../shared/model/errors.ts';
import { formatDuration, formatInstant, MINUTE, SECOND } from '../../shared/model/time.ts';
import { runCommand } from '../../shared/runbook/run.ts';
import { createMemoryStore } from '../rig/memory-store.ts';
import { configFor } from './config.ts';
import { EVENTS } from './events.ts';
import { Invocation } from './invocation.ts';
import { Ledger } from './ledger.ts';
import { isSettled } from './liveness.ts';
import { faultyQueue, faultySink, faultyStore } from './ports.ts';
import { diceFrom, EPOCH, Timeline } from './timeline.ts';
import { World } from './world.ts';

const MOST_CALM_SWEEPS = 150;
const INVOCATION_TIME = 4 * MINUTE;
/** The engine turns a thrown error into a log line, and its own bugs must not pass for injected faults. */
const PROGRAMMING_ERROR = /cannot store|Cannot (read|destructure)|is not (a function|iterable|defined)/;

/** A storm of faults and events, then calm until everything that is owed has happened. */
export class History {
  invocations = 0;
  /** Every config that has been in force. */
  configs = [];
  violation;
  #lyingInWait = [];

  constructor(scenario, { store, counts = new Map(), trace } = {}) {
    this.scenario = scenario;
    this.counts = counts;
    this.timeline = new Timeline();
    this.dice = diceFrom(scenario.dice);
    this.stormEnds = EPOCH + scenario.storm * scenario.interval - MINUTE;
    this.world = new World(this.timeline, scenario);
    this.ledger = new Ledger(this);
    this.trace =
      trace && ((who, what) => trace(`${formatInstant(this.timeline.now).slice(8, 19)} ${who.name} ${what}`));
    this.store = faultyStore(this, store ?? createMemoryStore({ pageSize: 6 }), store !== undefined);
    this.alerts = faultySink(this);
    this.queue = faultyQueue(this, (job) => this.#invoke(job.type, (it, by) => runJob(it, job, this.queue, by)));
    this.configure({ policy: 0, mode: 'enforce' });
  }

  /** Resolves to the first violation, if there is one. */
  async run() {
    const { timeline, scenario, world } = this;
    this.#introduce();
    for (const event of scenario.events) {
      timeline.at(Math.round(EPOCH + ((this.stormEnds - EPOCH) * event.at) / 1000), () =>
        event.on === 'time' ? this.#happen(event) : this.#lyingInWait.push(event),
      );
    }
    for (let tick = EPOCH; !this.violation; tick += scenario.interval) {
      timeline.at(tick + this.dice.upTo(SECOND), () => {
        // A resume that a fault struck would leave nothing due.
        if (!this.isStormy() && !this.#hasResumed()) this.operate('resume', {});
        if (timeline.now >= world.scheduleDownUntil) this.sweep();
      });
      await timeline.runUntil(tick + scenario.interval - 1);
      if (tick > this.stormEnds && !this.violation && isSettled(this)) break;
      if (tick > this.stormEnds + MOST_CALM_SWEEPS * scenario.interval) this.violated('endless', 'it never settles');
    }
    this.count('histories');
    return this.violation;
  }

  isStormy() {
    return this.timeline.now < this.stormEnds;
  }

  strikes(fault, weight = 1) {
    const strikes = this.isStormy() && this.dice.chance(weight * this.scenario.faultRate);
    if (strikes && fault) {
      this.count(`fault: ${fault}`);
      this.trace?.({ name: 'cloud' }, `FAULT ${fault}`);
    }
    return strikes;
  }

  /** Most calls take no time, which keeps a history cheap; the others let invocations interleave. */
  latency() {
    return this.isStormy() && this.dice.chance(0.15) ? this.dice.upTo(SECOND) : 0;
  }

  count(what) {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }

  violated(rule, message) {
    this.violation ??= { rule, message };
    this.timeline.stopped = true;
    this.trace?.({ name: 'oracle' }, `VIOLATION ${rule}: ${message}`);
  }

  /** The engine has come to a step that an event may be lying in wait for. */
  reach(step, id) {
    const index = this.#lyingInWait.findIndex(({ on }) => on === step);
    if (index < 0 || !this.isStormy()) return;
    const [event] = this.#lyingInWait.splice(index, 1);
    this.count('events in mid-flight');
    // Half of the time it strikes another target, which may be of the same group.
    this.#happen(event, event.target % 2 === 0 ? this.world.byId.get(id) : undefined);
  }

  configure(change) {
    this.config = configFor(this, { ...this.config?.choice, ...change });
    this.configs.push(this.config);
  }

  sweep() {
    if (this.scenario.driver === 'cli') return void this.operate('sweep', {});
    void this.#invoke('sweep', async (engine, deadline) => {
      let { next } = await sweep(engine, this.queue, deadline);
      while (next) ({ next } = await sweep(engine, this.queue, Deadline.after(deadline.clock, INVOCATION_TIME), next));
    });
  }

  hint({ id }) {
    const hint = { kind: 'instance', region: 'us-east-1', instanceId: id };
    // It rejects when the store fails, and Lambda then retries or drops the event.
    void this.#invoke('event', (engine, by) => checkHinted(engine, hint, this.queue, by).catch(() => []));
  }

  operate(command, args) {
    void this.#invoke(command, async (engine, deadline) => {
      const by = deadline.clock;
      const until = by.startedAt + (args.for ?? Infinity);
      const record = { command, key: args.target, force: args.force, until, by };
      if (command !== 'sweep') this.ledger.commands.push(record);
      const config = { scopes: engine.scopes.map((settings) => ({ settings })) };
      const installation = {
        config,
        clock: by,
        alerts: engine.alerts,
        store: async () => engine.store,
        engine: async () => engine,
      };
      const { errors } = await runCommand({ installation, deadline }, { command, args }).catch((error) => {
        if (error instanceof UsageError) return { errors: [error] };
        throw error;
      });
      if (errors.length === 0) record.acknowledgedAt = this.timeline.now;
      this.trace?.(by, `${args.target ?? ''} ${errors[0]?.message ?? 'is done'}`.trim());
    });
  }

  #introduce() {
    if (!this.trace) return;
    const { driver, interval, storm, skew } = this.scenario;
    const say = (what) => this.trace({ name: 'scenario' }, what);
    say(`${driver}, every ${formatDuration(interval)}, ${storm} stormy sweeps, clocks within ${formatDuration(skew)}`);
    for (const policy of this.scenario.policies)
      say(`policy, in intervals: ${Object.entries(policy).flat().join(' ')}`);
    for (const { id, condition, quirk, group } of this.world.resources) {
      say(`${id} is ${condition}${group ? `, in ${group.id}` : ''}${quirk === 'none' ? '' : ` (${quirk})`}`);
    }
  }

  #hasResumed() {
    const last = this.ledger.commands.findLast(({ command }) => command === 'pause' || command === 'resume');
    return !last || last.by.startedAt > this.stormEnds;
  }

  async #invoke(what, work) {
    const by = new Invocation(this, what);
    if (by.skew !== 0) this.trace?.(by, `starts with its clock ${by.skew / SECOND}s off`);
    const note = (message) => {
      this.trace?.(by, `logs: ${message}`);
      if (PROGRAMMING_ERROR.test(message)) this.violated('error', message);
    };
    const log = { info() {}, warn: (message) => / is (hung|unknown): /.test(message) || note(message), error: note };
    const engine = { scopes: by.config.scopes, store: this.store, alerts: this.alerts, log, command: 'lastcall' };
    try {
      return await work(engine, Deadline.after(by, INVOCATION_TIME));
    } catch (error) {
      this.violated('error', `${by.name} rejected: ${error.stack}`);
      return [];
    } finally {
      by.endedAt = this.timeline.now;
    }
  }

  #happen(event, struck) {
    const { resources } = this.world;
    const resource = struck ?? resources[event.target % resources.length];
    const { now } = this.timeline;
    const duration = event.lasts * this.scenario.interval;
    this.count(`event: ${event.type}`);
    const details = `${event.condition}, ${formatDuration(duration)}, ${event.flag}`;
    this.trace?.({ name: 'world' }, `EVENT ${event.type} ${resource.id} (${details})`);
    EVENTS[event.type](this, resource, { ...event, now, duration, until: Math.min(now + duration, this.stormEnds) });
  }
}
