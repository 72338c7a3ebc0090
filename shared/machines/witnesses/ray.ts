import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { count, word } from '../probe/blocks.ts';
import { commandLine, program, runs, witness } from './witness.ts';

/** Ray starts these actors for itself, and they outlive the jobs that needed them. */
const OWN_ACTORS = '_StatsActor|_?Autoscaling(Requester|Coordinator)[A-Za-z]*|ActorLocationTracker';

/** Ray Serve's actors call each other all the time, with or without a request. */
const SERVE_ACTORS = 'ServeController|ServeReplica|(HTTP)?ProxyActor';

const OWN_ACTOR = new RegExp(`^(ray::)?(${OWN_ACTORS})\\b`);
const NO_JOB = /^ray::(IDLE|DashboardAgent|RuntimeEnvAgent)/;

/** An actor goes by its class between calls, and a task by its function. */
const RESTING_ACTOR = new RegExp(`^ray::(_*[A-Z][^.(]*$|${SERVE_ACTORS})`);

/** It stands for a driver on someone's laptop. */
const CLIENT = /ray\.util\.client\.server .*--mode=specific-server/;

/** With `--block`, as in a container or a unit, it stays to watch the node's daemons. */
const LAUNCHER = new RegExp(program('ray start'));

/** On every node, the workers' titles show what they run. */
export const rayNode = witness({
  id: 'raylet',
  name: 'Ray',
  about: "On every node, the workers' titles. A resting actor, Ray Serve or a connected driver is `quiet`.",
  command: program('raylet'),
  forms: {},
  judge({ process, under, running }) {
    const workers = under(process).filter(runs(/^ray::/));
    const own = workers.filter(runs(OWN_ACTOR));
    const taken = workers.filter((it) => !own.includes(it) && !NO_JOB.test(commandLine(it)));
    const tasks = taken.filter((it) => !RESTING_ACTOR.test(commandLine(it)));
    const launcher = running.processes.filter(({ pid }) => pid === process.parent).filter(runs(LAUNCHER));
    const hasClient = running.processes.some(runs(CLIENT));
    const held =
      (taken.length > 0 && `holds ${counted(taken.length, 'actor')} here`) || (hasClient && 'has a client connected');
    return {
      doing: tasks.length > 0 ? `is running ${counted(tasks.length, 'task')} here` : undefined,
      holding: held || undefined,
      parts: [...own, ...taken, ...launcher],
    };
  },
});

/** The head's dashboard speaks for the whole cluster, and so for what is queued or runs on another node. */
export const rayHead = witness({
  id: 'ray',
  name: 'Ray',
  about: 'On the head, the dashboard. Use is a job or task that runs, is queued, or ran since the last check.',
  command: program('ray/dashboard/dashboard[.]py'),
  clues: ['dashboard.py'],
  ask: String.raw`
    ! grep -qaE -e '--(minimal|disable-frontend)' "/proc/$pid/cmdline" || { echo headless && exit; }
    locate "$(option --port)" 8265
    get /api/jobs/
    # Counted here, since a cluster remembers thousands.
    printf '%s\n' "$reply" | tr , '\n' | awk '
      /^[ [{]*"type": *"(SUBMISSION|DRIVER)"/ { submitted = /SUBMISSION/; all++ }
      /^ *"status": *"(PENDING|RUNNING)"/ { if (submitted) jobs++; else drivers++ }
      END { print "jobs", jobs + 0, drivers + 0, all + 0 }'
    get /api/v0/tasks/summarize
    printf '%s\n' "$reply" | tr '{,' '\n\n' | awk '
      /^ *"func_or_class_name":/ { own = /: *"(JobSupervisor|${OWN_ACTORS}|${SERVE_ACTORS})/ }
      /^ *"node_id_to_summary":/ { listed = 1 }
      !own && /^ *"[A-Z_]+": *[0-9]/ { n = $0; sub(/.*: */, "", n); if (/"(FINISHED|FAILED)"/) ended += n; else if (!/"NIL"/) open += n }
      END { if (listed) print "tasks", open + 0, ended + 0 }'
    get '/api/v0/actors?filter_keys=state&filter_predicates=!%3D&filter_values=DEAD'
    objects actor class_name`,
  forms: {
    jobs: z.tuple([count, count, count]),
    tasks: z.tuple([count, count]),
    actor: z.tuple([word]),
    headless: z.tuple([]),
  },
  used: 'ran a job or a task',
  knowsItsJobs: true,
  judge({ answer }) {
    // Started without its API, it takes no jobs. Drivers and workers are then processes that can be seen.
    if (answer.headless.length > 0) return {};
    if (!answer.jobs[0] || !answer.tasks[0]) return undefined;
    const [[jobs, drivers, allJobs], [tasks, endedTasks]] = [answer.jobs[0], answer.tasks[0]];
    const actors = answer.actor.flat().filter((name) => !OWN_ACTOR.test(name)).length;
    const active = (jobs > 0 && counted(jobs, 'job')) || (tasks > 0 && counted(tasks, 'task'));
    const held = (actors > 0 && counted(actors, 'live actor')) || (drivers > 0 && counted(drivers, 'connected driver'));
    return {
      doing: active ? `has ${active} running or queued` : undefined,
      holding: held ? `has ${held}` : undefined,
      counters: [allJobs, endedTasks],
    };
  },
});
