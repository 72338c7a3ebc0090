import { randomUUID } from 'node:crypto';
import { chmod, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, extname, join, resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { z } from 'zod';
import { messageOf, UsageError } from '../model/errors.ts';
import { counted, printable } from '../model/text.ts';
import { renderCsv, renderSavingsCsv } from '../report/csv.ts';
import { renderPage } from '../report/html/page.ts';
import { totalsOf } from '../report/money.ts';
import { joinPages, type Reply } from '../report/reply.ts';
import type { Invocation, Payload } from './invocation.ts';
import { print } from './output.ts';
import { openSession, type Session } from './session.ts';

export const MOST_HISTORY = 10_000;

interface ReportOptions {
  html?: string;
  csv?: string;
  since?: string;
  until?: string;
  scope?: string;
  team?: string;
  owner?: string;
}

type Ask = Session['run'];

export async function reportCommand(options: ReportOptions, invocation: Invocation): Promise<number> {
  return print(await writeReport((await openSession(invocation)).run, options), invocation);
}

/**
 * The reply has the files' names in `message`, the totals, and no targets. Rejects with a `UsageError` before anything is
 * read if the files are ill chosen. Each file is replaced whole or not at all.
 */
export async function writeReport(ask: Ask, options: ReportOptions, now = Date.now()): Promise<Reply> {
  const { html: htmlName, csv: csvName, ...filters } = options;
  const [html, csv] = await Promise.all([placeFor('--html', htmlName), placeFor('--csv', csvName)]);
  if (html && html.path === csv?.path) throw new UsageError('--html and --csv name the same file. Give each its own.');

  const totals = await ask({ command: 'report', ...filters });
  if (!html && !csv) return totals;
  const { savings, arming = [] } = totals;
  const errors = [...totals.errors];
  const nothing = { command: 'report', targets: [], errors, message: 'Nothing was written.' };
  if (!savings) return nothing;
  const { scope, team, owner } = filters;
  const hasPeriod = (filters.since ?? filters.until) !== undefined;
  const status =
    html || !hasPeriod ? await allPages(ask, { command: 'status', scope, timelines: html !== undefined }) : undefined;
  const period = { since: savings.since, until: savings.until };
  const trail =
    html && (await allPages(ask, { command: 'history', ...filters, ...period, summary: false }, MOST_HISTORY));
  errors.push(...(status?.errors ?? []), ...(trail?.errors ?? []));
  if (status?.failed || trail?.failed) return nothing;

  const { targets: all, scopes, paused, pausedScopes, store } = status ?? totals;
  const targets = all.filter((view) => view.team === (team ?? view.team) && view.owner === (owner ?? view.owner));
  const history = { history: trail?.history ?? [], isWholeHistory: trail?.next === undefined };
  const facts = { targets, scopes, paused, pausedScopes, store, errors: [...errors], ...history, savings, arming, now };
  const written: string[] = [];
  for (const [place, render] of [
    [html, () => renderPage(facts)],
    [csv, () => (hasPeriod ? renderSavingsCsv(savings) : renderCsv(targets))],
  ] as const) {
    if (!place) continue;
    try {
      await replace(place, render());
      written.push(place.typed);
    } catch (error) {
      const message = `${place.typed} was not written: ${causeOf(error)}. An earlier file of that name is unchanged.`;
      errors.push({ scope: '', message });
    }
  }
  const hint = all.length === 0 ? ' A report shows what sweeps recorded, so run "lastcall sweep" first.' : '';
  const fleet = status ? `: ${counted(targets.length, 'target')}.${hint}` : '.';
  const message = written.length > 0 ? `Wrote ${written.join(' and ')}${fleet}` : undefined;
  return {
    ...(hasPeriod && totals),
    command: 'report',
    targets: [],
    errors,
    message,
    money: status && totalsOf(targets),
    store,
  };
}

/** A page that failed as a whole names no store. A report without it would pass for a smaller fleet. */
async function allPages(ask: Ask, payload: Payload, most?: number) {
  let all = await ask({ ...payload, limit: most });
  const entries = () => all.history?.length ?? 0;
  while (all.next !== undefined && entries() < (most ?? Infinity)) {
    const page = await ask({ ...payload, limit: most && most - entries(), cursor: all.next });
    all = { ...joinPages(all, page), store: all.store && page.store };
  }
  return { ...all, failed: all.store === undefined };
}

interface Place {
  typed: string;
  /** Past any link, so that the link stays one. */
  path: string;
  mode?: number;
}

const ENDINGS = { '--html': ['.html', '.htm'], '--csv': ['.csv'] };

async function placeFor(option: keyof typeof ENDINGS, typed: string | undefined): Promise<Place | undefined> {
  if (typed === undefined) return undefined;
  const refuse = (why: string) => new UsageError(printable(`${option} is ${JSON.stringify(typed)}, ${why}`));
  const path = await realpath(typed).catch(() => resolve(typed));
  const [file, folder] = await Promise.all([path, dirname(path)].map((each) => stat(each).catch(() => undefined)));
  if (typed === '-' || typed.endsWith('/') || file?.isFile() === false) {
    throw refuse(`which is not a plain file. Give a name such as report.${option.slice(2)}.`);
  }
  const endings = ENDINGS[option];
  // A slip such as `--csv hosts.txt` must not cost the user that file.
  if (file && file.size > 0 && !endings.includes(extname(path).toLowerCase())) {
    throw refuse(
      `which exists and would be replaced. Give a name that ends in ${endings.join(' or ')}, or delete it first.`,
    );
  }
  if (!folder?.isDirectory()) throw refuse(`but there is no folder ${dirname(path)}. Create it first.`);
  return { typed, path, mode: file?.mode };
}

/** Whole or not at all, for which Node has no one call. */
async function replace({ path, mode }: Place, content: string): Promise<void> {
  const draft = join(dirname(path), `.lastcall-${randomUUID()}`);
  try {
    await writeFile(draft, content, { flag: 'wx', mode, flush: true });
    if (mode !== undefined) await chmod(draft, mode);
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** The system's words, without the name of the draft. */
function causeOf(error: unknown): string {
  const errno = z.object({ errno: z.number() }).safeParse(error).data?.errno;
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? messageOf(error);
}
