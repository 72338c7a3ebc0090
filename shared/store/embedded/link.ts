import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { Deadline, DeadlineExceeded } from '../../model/deadline.ts';
import { MINUTE, systemClock } from '../../model/time.ts';
import { backOff } from '../backoff.ts';
import type { Connection } from '../dynamodb-rows.ts';
import { codeOf, type Layout } from './folder.ts';
import { connectTo } from './socket.ts';

/** A new host syncs the disk ten times before it serves, and a busy disk takes seconds for each. */
const LONGEST_HANDOVER = 2 * MINUTE;

/** No socket, a stale one, a full queue, or a host that closed or died under the request. */
const NOT_SERVING = new Set<unknown>(['ENOENT', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE', 'ENOTSOCK', 'EAGAIN']);

export interface Link extends Required<Pick<Connection, 'whenSilent' | 'recover'>> {
  dial: () => Promise<Socket>;
  /** Resolves once a process serves the store. If none does, this one starts to. */
  served: () => Promise<void>;
  close: () => Promise<void>;
}

export function createLink(paths: Layout, table: string): Link {
  let stopHosting: (() => Promise<void>) | undefined;
  let search: Promise<void> | undefined;
  let closed = false;

  const dial = () => (closed ? Promise.reject(new Error('it has been closed')) : connectTo(paths.socket));

  async function findHost(): Promise<void> {
    const deadline = Deadline.after(systemClock, LONGEST_HANDOVER);
    for (let attempt = 0; !deadline.expired; attempt++) {
      const socket = await dial().catch((error: unknown) => {
        if (!NOT_SERVING.has(codeOf(error))) throw error;
      });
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
      if (!NOT_SERVING.has(codeOf(error))) throw error;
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
