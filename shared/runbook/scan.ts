import { z } from 'zod';
import { isolated, startRun } from '../engine/engine.ts';
import { scan } from '../engine/scan.ts';
import { listSlice } from '../engine/sweep/sweep.ts';
import { decodeCursor, encodeCursor } from '../model/text.ts';
import { coverageOf } from '../report/view.ts';
import { commonWorkOf } from '../report/work.ts';
import { type Answer, chosenScopes, type CommandContext, type Page } from './installation.ts';
import { viewsOf } from './views.ts';

/** The scopes whose listings go on, and where. */
const positionSchema = z.record(z.string(), z.string());

export async function scanCommand(context: CommandContext, args: Page & { scope?: string }): Promise<Answer> {
  const { installation, deadline, onProgress } = context;
  const from = args.cursor === undefined ? undefined : decodeCursor(args.cursor, positionSchema);
  const engine = await installation.engine();
  const scopes = chosenScopes(engine.scopes, args.scope).filter(({ name }) => !from || Object.hasOwn(from, name));
  let [done, total] = [0, 0];
  const scans = await Promise.all(
    scopes.map(async (scope) => {
      const run = startRun(engine, scope, deadline);
      const slice = await listSlice(run, from?.[scope.name], (args.limit ?? Infinity) / scopes.length);
      total += slice.targets.length;
      const items = await isolated(run, 'the scan', () =>
        scan(run, slice.targets, (count) => onProgress?.((done += count), total)),
      );
      return { ...slice, scope: scope.name, items: items ?? [], errors: run.errors };
    }),
  );
  const unfinished = scans.flatMap(({ scope, cursor }) => (cursor === undefined ? [] : [[scope, cursor] as const]));
  const targets = await viewsOf(
    context,
    scans.flatMap(({ items }) => items),
  );
  const errors = scans.flatMap((each) => each.errors);
  return {
    targets,
    errors,
    coverage: coverageOf({ targets, errors }),
    commonWork: commonWorkOf(
      targets,
      engine.scopes.map(({ policy }) => policy.background),
    ),
    refused: scans.flatMap(({ scope, refused }) => refused.map((message) => ({ scope, message }))),
    next: unfinished.length > 0 ? encodeCursor(Object.fromEntries(unfinished)) : undefined,
  };
}
