import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { z } from 'zod';
import { messageOf } from '../model/errors.ts';
import { SECOND } from '../model/time.ts';
import type { CommandContext } from './installation.ts';

const PING_TIME = 10 * SECOND;

/** Tells the config's `deadManUrl` that a sweep went well. A failure is only logged: the silence raises its alarm. */
export async function pingDeadMan({ installation, deadline }: CommandContext): Promise<void> {
  const { deadManUrl } = installation.config;
  if (deadManUrl === undefined) return;
  const limit = deadline.atMost(PING_TIME);
  try {
    const status = await get((await installation.secrets.reveal(deadManUrl, limit)).trim(), limit.signal);
    if (status >= 300) throw new Error(`it answered HTTP ${status}`);
  } catch (error) {
    (await installation.engine()).log.warn(`deadManUrl was not pinged: ${messageOf(error)}`);
  }
}

async function get(url: string, signal: AbortSignal): Promise<number> {
  try {
    const request = (/^https:/i.test(url) ? https : http).get(url, { signal, agent: false });
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    response.destroy();
    return response.statusCode ?? 0;
  } catch (error) {
    // Only the code, since the message can quote the URL.
    const { code } = z.object({ code: z.string() }).catch({ code: 'network error' }).parse(error);
    throw new Error(signal.aborted ? 'it did not answer in time' : `it could not be reached (${code})`, {
      cause: error,
    });
  }
}
