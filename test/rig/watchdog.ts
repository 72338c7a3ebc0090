import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { compose } from '../../shared/compose/installation.ts';
import { loadConfig } from '../../shared/config/load.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { parseRequest, runCommand } from '../../shared/runbook/run.ts';
import { milliseconds, skippingClock } from './clock.ts';
import { scratchFolder } from './scratch.ts';

export { milliseconds };

/**
 * The whole product in this process, on an embedded store, with a clock that tests can advance. Keep each step within
 * three intervals, or the gap restarts every window: `interval: 1h` leaves room for the default policy.
 *
 * @example
 * const watchdog = await startWatchdog({ interval: '1h', scopes: [{ name: 'lab', mode: 'enforce', hosts }] });
 * await watchdog.sweep(); // idle
 * await watchdog.sweepAfter('1h'); // warned
 * const reply = await watchdog.sweepAfter('15m'); // acted on
 * await watchdog.stop();
 */
export async function startWatchdog(config, { clock = skippingClock(), folder = scratchFolder(), store } = {}) {
  const file = join(folder, 'lastcall.yml');
  const logs = [];
  const record = (level) => (message, fields) => logs.push({ level, message, ...fields });
  const log = { info: record('info'), warn: record('warn'), error: record('error') };
  let installation;

  const watchdog = {
    folder,
    file,
    clock,
    logs,
    /** The events of the alerts sent so far, of one kind or of all. */
    alerts: (kind) => logs.flatMap(({ event }) => (event && (!kind || event.kind === kind) ? [event] : [])),
    /** For wrapping a provider's methods, or reaching the store. It lasts until `configure`. */
    engine: () => installation.engine(),
    installation: () => installation,
    /** Replaces the config and keeps the store. */
    async configure(next) {
      await installation?.close();
      writeFileSync(file, stringify(next));
      installation = compose(await loadConfig(file, providerDefinitions), { log, clock, store });
    },
    advance: (duration) => clock.skip(milliseconds(duration)),
    /** Any runbook command. The reply is what `--json` prints. */
    async run(command, args = {}) {
      const context = { installation, deadline: Deadline.after(clock, Infinity) };
      return JSON.parse(JSON.stringify(await runCommand(context, parseRequest({ command, ...args }))));
    },
    sweep: () => watchdog.run('sweep'),
    sweepAfter(duration) {
      watchdog.advance(duration);
      return watchdog.sweep();
    },
    /** The events of the history, oldest first. */
    async events(target) {
      const { history, errors } = await watchdog.run('history', { target });
      if (!history) throw new Error(errors[0].message);
      return history.map(({ event }) => event).reverse();
    },
    stop: () => installation.close(),
  };
  await watchdog.configure(config);
  return watchdog;
}

/** The entry for one target in a reply. */
export const targetIn = (reply, name) => reply.targets.find((target) => target.name === name || target.id === name);
