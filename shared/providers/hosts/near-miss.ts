import { formatAddress } from '../../config/address.ts';
import { groupBy } from '../../model/collections.ts';
import { hopsOf } from './entry.ts';
import { type Host, idOf } from './host.ts';
import { fault } from './source.ts';

/** The settings that keep a host running. */
const REPRIEVES = ['protect', 'hold-until', 'idle-after', 'progress-file'];

/**
 * A `list` item that leaves out the port or jump of a host in the file is another target. Its `protect` would land on
 * that one, and the machine that it was meant for would be stopped.
 */
export function refuseNearMisses(listed: Host[], filed: Host[], file: string): void {
  const [listedIds, filedIds] = [new Set(listed.map(({ id }) => id)), new Set(filed.map(({ id }) => id))];
  const byName = groupBy(
    filed
      .filter(({ id }) => !listedIds.has(id))
      .flatMap((host) => [host.way.host, ...(host.entry.aliases ?? [])].map((name) => ({ name, host }))),
    ({ name }) => name,
  );
  for (const item of listed.filter(({ id }) => !filedIds.has(id))) {
    const setting = REPRIEVES.find((key) => item.entry.tags?.[`lastcall:${key}`] !== undefined);
    const meant = setting && byName.get(item.way.host)?.find(({ host }) => couldMean(item, host))?.host;
    if (!meant) continue;
    throw fault(
      { file },
      `hosts.list gives ${setting} to ${item.id}, which is not this file's ${meant.id}. ` +
        `If you mean that one, write ${spelling(meant)} in the list; if not, write ${spelling(item)}.`,
    );
  }
}

/** The first scope to list a host owns it, but what another one says to keep it running holds too, as a tag would. */
export function withReprieves(host: Host, twins: Host[]): Host {
  const theirs = twins.flatMap(({ entry }) => Object.entries(entry.tags ?? {}));
  const reprieves = theirs.filter(([tag]) => REPRIEVES.some((key) => tag === `lastcall:${key}`));
  if (reprieves.length === 0) return host;
  return { ...host, entry: { ...host.entry, tags: { ...Object.fromEntries(reprieves), ...host.entry.tags } } };
}

function couldMean({ entry, way }: Host, other: Host): boolean {
  const [own, others] = [way.jump, other.way.jump].map((jump) => jump && idOf(jump));
  return (entry.port === undefined || way.port === other.way.port) && (entry.jump === undefined || own === others);
}

function spelling({ way }: Host): string {
  const jump = hopsOf(way).map(formatAddress).join(',') || 'none';
  return `host: "${formatAddress({ host: way.host, port: way.port })}", jump: "${jump}"`;
}
