import { writeReport } from '../../shared/cli/report.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { standInWatchdog } from '../rig/stand-in.ts';

/**
 * The stand-in fleet with a price list. An instance may have a `type`, which is its key in `priceList`, and a `target` of
 * further fields. `lookups` has each type that was asked for; `lookUp` can be replaced.
 */
export function pricedWatchdog(instances, { priceList = {}, ...config } = {}) {
  const watchdog = standInWatchdog(instances, config);
  // Amounts follow from time, so it passes only when a test says so.
  let now = Date.now();
  Object.assign(watchdog.clock, { now: () => now, skip: (duration) => void (now += duration) });
  const dressed = (target) => ({ ...target, ...instances[target.name].target });
  for (const { provider } of watchdog.engine.scopes) {
    const { list, reread } = provider;
    provider.list = async () => ({ targets: (await list()).targets.map(dressed) });
    provider.reread = async (targets) =>
      new Map(
        [...(await reread(targets))].map(([id, read]) => [
          id,
          { ...read, target: read.target && dressed(read.target) },
        ]),
      );
    provider.priceKey = ({ name }) => instances[name].type;
    provider.price = ({ name }, deadline) => {
      watchdog.lookups.push(instances[name].type);
      return watchdog.lookUp(instances[name].type, deadline);
    };
  }
  return Object.assign(watchdog, {
    lookups: [],
    async lookUp(type) {
      const fluctuates = type.startsWith('spot');
      const source = fluctuates ? 'current spot price' : 'AWS on-demand price list';
      return priceList[type] && { hourly: priceList[type], source, fluctuates };
    },
    context: () => ({
      installation: {
        config: { scopes: watchdog.engine.scopes.map((settings) => ({ settings })) },
        store: async () => watchdog.engine.store,
        alerts: watchdog.engine.alerts,
        engine: async () => watchdog.engine,
      },
      deadline: Deadline.after(watchdog.clock, Infinity),
    }),
    ask: ({ command, ...args }) => watchdog.run(command, args),
    report: (options) => writeReport(watchdog.ask, options, watchdog.clock.now()),
  });
}
