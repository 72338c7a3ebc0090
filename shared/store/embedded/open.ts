import { readFileSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { resolve } from 'node:path';
import { Deadline, DeadlineExceeded } from '../../model/deadline.ts';
import { MINUTE, SECOND, systemClock } from '../../model/time.ts';
import { backOff, type Connection, dynamoDbRows, type OpenStore, storeFailure } from '../dynamodb-rows.ts';
import { createStore, emptyStore } from '../store.ts';
import { except, layout, type Layout, prepareFolder, syncToDisk, unusableFolder } from './folder.ts';
import { pruneStep } from './prune.ts';
import { connectTo, socketClient } from './socket.ts';

export const EMBEDDED_TABLE = 'lastcall';

const LONGEST_PRUNE = 5 * SECOND;

export async function openEmbeddedStore(path: string, readOnly: boolean): Promise<OpenStore> {
  const paths = layout(resolve(path));
  const name = `the embedded store in ${paths.folder}`;
  const link = createLink(paths, EMBEDDED_TABLE);
  try {
    if (!readOnly) await prepareFolder(paths);
    // A folder that may not be read is not an empty store.
    else if (!(await stat(paths.data).catch(except('ENOENT')))) return emptyStore(name);
    await link.served();
  } catch (error) {
    await link.close();
    throw error instanceof DeadlineExceeded
      ? storeFailure(name, 'opening', error, link.whenSilent)
      : unusableFolder(paths, error);
  }

  const { dial, whenSilent, recover } = link;
  const client = socketClient(dial);
  const rows = dynamoDbRows({ client, table: EMBEDDED_TABLE, name, whenSilent, recover });
  const close = async () => {
    await link.close();
    client.destroy();
  };
  const store = { ...createStore({ name, rows, readOnly, close }), rows };
  if (readOnly) return store;

  return {
    ...store,
    // The next sweep makes up for any other write that a power cut loses.
    async update(kind, key, change, deadline) {
      const record = await store.update(kind, key, change, deadline);
      if (kind === 'hold' || kind === 'pause') await deadline.run('writing it to disk', () => syncToDisk(paths));
      return record;
    },

    // Every sweep starts a paging, which makes it the place for upkeep.
    async page(cursor, deadline) {
      const page = await store.page(cursor, deadline);
      const briefly = deadline.atMost(Math.min(LONGEST_PRUNE, deadline.remaining / 10));
      try {
        if (cursor === undefined) await pruneStep(rows, briefly);
      } catch (error) {
        // The next sweep goes on from what was deleted.
        if (!(error instanceof DeadlineExceeded)) throw error;
      }
      return page;
    },
  };
}

/** A new host syncs the disk ten times before it serves, and a busy disk takes seconds for each. */
const LONGEST_HANDOVER = 2 * MINUTE;

/** No socket, a stale one, a full queue, or a host that closed or died under the request. */
const NOT_SERVING = ['ENOENT', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE', 'ENOTSOCK', 'EAGAIN'];

interface Link extends Required<Pick<Connection, 'whenSilent' | 'recover'>> {
  dial: () => Promise<Socket>;
  /** Resolves once a process serves the store. If none does, this one starts to. */
  served: () => Promise<void>;
  close: () => Promise<void>;
}

function createLink(paths: Layout, table: string): Link {
  let stopHosting: (() => Promise<void>) | undefined;
  let search: Promise<void> | undefined;
  let closed = false;

  const dial = () => (closed ? Promise.reject(new Error('it has been closed')) : connectTo(paths.socket));

  async function findHost(): Promise<void> {
    const deadline = Deadline.after(systemClock, LONGEST_HANDOVER);
    for (let attempt = 0; !deadline.expired; attempt++) {
      const socket = await dial().catch(except(...NOT_SERVING));
      if (socket) return void socket.destroy();
      const { tryToHost } = await import('./host.ts');
      stopHosting ??= await tryToHost(paths, table, deadline);
      if (!stopHosting || attempt > 0) await backOff(attempt, deadline);
    }
    throw new DeadlineExceeded(`nothing answers on ${paths.socket}`);
  }

  const served = () => (search ??= findHost().finally(() => (search = undefined)));

  return {
    dial,
    served,

    async recover(error, deadline) {
      except(...NOT_SERVING)(error);
      await deadline.run('the change of its host', served);
    },

    whenSilent() {
      if (stopHosting) return 'This process serves it; the machine or its disk may be overloaded.';
      return `It is served by ${hostProcess(paths)}, which may be suspended or stuck. Resume or end that process, and another takes over.`;
    },

    async close() {
      closed = true;
      await Promise.allSettled([search]);
      const stop = stopHosting;
      stopHosting = undefined;
      await stop?.();
    },
  };
}

function hostProcess({ pid }: Layout): string {
  try {
    return `process ${Number(readFileSync(pid, 'utf8'))}`;
  } catch {
    return 'another lastcall process';
  }
}
