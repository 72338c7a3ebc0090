import { z } from 'zod';
import { counted } from '../../model/text.ts';
import type { Process } from '../observation.ts';
import { count } from '../probe/blocks.ts';
import { commandLine, program, runs, witness } from './witness.ts';

/** On Kubernetes the pod's entry script loops for ever in a subshell, to copy the jobs' logs to the pod's own. */
function logRelay(processes: Process[]): Process[] {
  const entry = processes.find((it) => it.pid === 1 && commandLine(it).startsWith('/bin/bash -c -- '));
  if (!entry) return [];
  const subshells = processes.filter((it) => it.forked && commandLine(it) === commandLine(entry));
  const isStep = runs(/^(sleep (0\.1|1|5)$|(ls|grep|tail) )/);
  return [
    entry,
    ...subshells,
    ...processes.filter((it) => isStep(it) && subshells.some(({ pid }) => pid === it.parent)),
  ];
}

/** The job table is read with the login's own Python, in a way that creates and changes no file beside it. */
export const skypilot = witness({
  id: 'skypilot',
  name: 'SkyPilot',
  about: 'Its job table, read with `python3`. Use is an unfinished job, or a new one since the last check.',
  command: program('sky[.]skylet[.]skylet'),
  clues: ['skylet'],
  ask: `
    home=$(variable HOME) table=$(variable SKY_RUNTIME_DIR)
    case $table in '' | '~') table=$home ;; '~'/*) table=$home/$(printf %s "$table" | cut -c 3-) ;; esac
    table=$table/.sky/jobs.db
    # SQLite resolves /proc/PID/root to our own root, so it cannot open a container's files.
    [ "/proc/$pid/root/$table" -ef "$table" ] && own_file "$table" >/dev/null || give_up this login cannot read its job table
    python3 -I -S -c 'import os, sqlite3, sys, urllib.parse
path = sys.argv[1]
mode = "mode=ro&readonly_shm=1" if os.path.exists(path + "-wal") else "immutable=1"
table = sqlite3.connect("file:" + urllib.parse.quote(path) + "?" + mode, uri=True)
query = "SELECT total(status IN (?, ?, ?, ?)), ifnull(max(job_id), 0) FROM jobs"
print("jobs %d %d" % table.execute(query, ("INIT", "PENDING", "SETTING_UP", "RUNNING")).fetchone())' "$table" ||
      give_up python3 could not read its job table`,
  forms: { jobs: z.tuple([count, count]) },
  used: 'was given a job',
  knowsItsJobs: true,
  judge({ answer, running }) {
    const [jobs] = answer.jobs;
    if (!jobs) return undefined;
    const [listed, latest] = jobs;
    // The table may be five minutes behind the drivers.
    const driven = running.processes.some(runs(/echo "SKYPILOT_JOB_ID </));
    const unfinished = Math.max(listed, Number(driven));
    return {
      doing: unfinished > 0 ? `has ${counted(unfinished, 'unfinished job')}` : undefined,
      counters: [latest],
      parts: logRelay(running.processes),
    };
  },
});
