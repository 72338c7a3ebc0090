// A workload has:
//   what, standIn  for the table: what happens, and which part of it is not the real thing
//   verdict        the right one, or a list of those that will do
//   alert          the cause of an alert that must be sent
//   runs           what the host's command lines must show before every look, so that a workload that has died cannot pass
//   start(host)    may give a function, which is called between looks
//   last           it takes a whole core, so it starts once the others have
//   tools, quick   the on-request tools that it needs; whether `npm test` runs it
import abandoned from './abandoned.ts';
import live from './live.ts';
import wasteful from './wasteful.ts';

export const WORKLOADS = Object.entries({ live, abandoned, wasteful }).flatMap(([kind, workloads]) =>
  Object.entries(workloads).map(([name, { verdict = 'idle', ...workload }]) => ({
    name,
    kind,
    verdicts: [verdict].flat(),
    alert: verdict === 'quiet' ? 'quiet' : undefined,
    ...workload,
  })),
);
