import { access } from 'node:fs/promises';
import { resolve } from 'node:path';
import { DeadlineExceeded } from '../../model/deadline.ts';
import type { Store } from '../../model/store.ts';
import { SECOND } from '../../model/time.ts';
import { dynamoDbRows } from '../dynamodb-rows.ts';
import { storeFailure } from '../failure.ts';
import { createStore, emptyStore } from '../store.ts';
import { codeOf, layout, prepareFolder, syncToDisk, unusableFolder } from './folder.ts';
import { createLink } from './link.ts';
import { pruneStep } from './prune.ts';
import { socketClient } from './socket.ts';

export const EMBEDDED_TABLE = 'lastcall';

const LONGEST_PRUNE = 5 * SECOND;

export async function openEmbeddedStore(path: string, readOnly: boolean): Promise<Store> {
  const paths = layout(resolve(path));
  const name = `the embedded store in ${paths.folder}`;
  const link = createLink(paths, EMBEDDED_TABLE);
  try {
    if (!readOnly) await prepareFolder(paths);
    else if (!(await exists(paths.data))) return emptyStore(name);
    await link.served();
  } catch (error) {
    await link.close();
    throw error instanceof DeadlineExceeded
      ? storeFailure(name, 'opening', error, link.whenSilent)
      : unusableFolder(paths, error);
  }

  const { dial, whenSilent, recover } = link;
  const connection = { client: socketClient(dial), table: EMBEDDED_TABLE, name, whenSilent, recover };
  const rows = dynamoDbRows(connection);
  const close = async () => {
    await link.close();
    connection.client.destroy();
  };
  const store = createStore({ name, rows, readOnly, close });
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
      if (cursor === undefined) {
        await pruneStep(connection, rows, deadline.atMost(Math.min(LONGEST_PRUNE, deadline.remaining / 10))).catch(
          (error: unknown) => {
            // The next sweep goes on from what was deleted.
            if (!(error instanceof DeadlineExceeded)) throw error;
          },
        );
      }
      return page;
    },
  };
}

/** A folder that may not be read is not an empty store. */
async function exists(path: string): Promise<boolean> {
  try {
    await access(path);
    return true;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return false;
    throw error;
  }
}
