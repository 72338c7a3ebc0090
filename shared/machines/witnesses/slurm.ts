import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { count } from '../probe/blocks.ts';
import { program, runs, witness } from './witness.ts';

/** Sets `config`, with the login's own commands and configuration, never those that the process names. */
const READ_CONFIG = `
    [ "$(stat -c %u /opt/slurm/bin)" != 0 ] || PATH=$PATH:/opt/slurm/bin
    config=$(scontrol show config) || give_up scontrol failed
    if printf %s "$config" | grep -qi '^PrivateData.*jobs' && [ "$(id -u)" != 0 ]; then
      give_up it hides the jobs of other users from this login
    fi`;

/** They show a job even while the controller does not answer. `slurmstepd infinity` is no step. */
export const slurmSteps = witness({
  id: 'slurmstep',
  name: 'Slurm',
  about: 'On a node, the job steps.',
  command: program('slurmd'),
  forms: {},
  judge({ running }) {
    const steps = running.processes.filter(runs(/^slurmstepd: \[\d/));
    return { doing: steps.length > 0 ? 'is running a job' : undefined, parts: steps };
  },
});

/** A job's script runs on its first node only. Between two steps, just the controller knows that the others are taken. */
export const slurmNode = witness({
  id: 'slurmd',
  name: 'Slurm',
  about: 'On a node, `squeue` too. Use is a job to which the node is allocated.',
  command: program('slurmd'),
  clues: ['slurmd'],
  ask: `${READ_CONFIG}
    node=$(option -N)
    jobs=$(squeue -a -h -o %i --nodelist="\${node:-localhost}") || give_up squeue failed
    echo jobs "$(printf %s "$jobs" | grep -c '')"`,
  forms: { jobs: z.tuple([count]) },
  judge({ answer }) {
    const [jobs] = answer.jobs.flat();
    if (jobs === undefined) return undefined;
    return { doing: jobs > 0 ? `has allocated this node to ${counted(jobs, 'job')}` : undefined };
  },
});

export const slurmController = witness({
  id: 'slurm',
  name: 'Slurm',
  about:
    'On the controller, `squeue` and `scontrol`. Use is a job that runs, is queued or is new. A held job, or a controller of other nodes, is `quiet`.',
  command: program('slurmctld'),
  clues: ['slurmctld'],
  ask: `${READ_CONFIG}
    nodes=$(scontrol -o show node) && jobs=$(squeue -a -h -t PD,R,S,CF,CG -o %r) || give_up scontrol or squeue failed
    echo queue "$(printf %s "$jobs" | grep -cvE '^(JobHeld|DependencyNeverSatisfied)')" "$(printf %s "$jobs" | grep -c '')"
    echo nodes "$(printf %s "$nodes" | grep -c '^NodeName=')"
    printf '%s\\n' "$config" | awk '$1 == "NEXT_JOB_ID" { print "next", $3 }'`,
  forms: { queue: z.tuple([count, count]), nodes: z.tuple([count]), next: z.tuple([count]) },
  used: 'was given a job',
  knowsItsJobs: true,
  judge({ process, answer, running, under }) {
    const [[queue], [nodes]] = [answer.queue, answer.nodes.flat()];
    if (!queue || nodes === undefined) return undefined;
    const [active, all] = queue;
    const alone = nodes === 1 && running.processes.some(({ name }) => name === 'slurmd');
    return {
      doing: active > 0 ? `has ${counted(active, 'job')} running or queued` : undefined,
      holding: (!alone && 'controls other nodes') || (all > 0 && `has ${counted(all, 'job')} on hold`) || undefined,
      parts: under(process).filter(({ name }) => name === 'slurmscriptd'),
      counters: answer.next.flat(),
    };
  },
});
