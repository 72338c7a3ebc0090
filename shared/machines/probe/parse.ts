import { z } from 'zod';
import type { Sample } from '../../model/observation.ts';
import type { ProbeFailure } from '../../model/ssh.ts';
import { formatDuration, SECOND } from '../../model/time.ts';
import type { SshResult } from '../../transport/ssh/port.ts';
import type { MachineObservation, Running } from '../observation.ts';
import { count, excerpt, readBlocks, readLines, TICKS_PER_SECOND, word } from './blocks.ts';
import { parseGpus } from './parse-gpu.ts';
import { parseProcesses } from './parse-processes.ts';
import { parseSample, parseSessions } from './parse-sample.ts';
import { type ProbeOptions, waitsWithin } from './script.ts';

/** What running the script gave, over ssh or any other way. */
type ProbeOutput = Pick<SshResult, 'stdout'> & Partial<SshResult>;

const progressForms = { changed: z.tuple([count, count]), unread: z.array(z.string()) };
const hookForms = { ended: z.tuple([word, count, count, count], word) };
const keepForms = {
  now: z.tuple([count]),
  file: z.tuple([count, word, z.enum(['text', 'long', 'closed'])], z.string()),
};
const endForms = { spent: z.tuple([count]) };

/** Keeps whatever arrived whole. If anything that the options ask for did not, the observation has a `failure`. */
export function parseProbe(output: ProbeOutput, options: ProbeOptions): MachineObservation {
  const blocks = readBlocks(output.stdout);
  const gpuLimit = waitsWithin(options.timeout).gpu;
  const wanted = options.pair ? ['first', 'second'] : ['first'];
  const parsed = wanted.flatMap((name) => parseSample(blocks.get(name)) ?? []);
  const samples = parsed.map(({ sample }) => sample);
  const progressFile = options.progressFile ? parseProgress(blocks.get('progress')) : undefined;
  const last = samples.at(-1);
  if (last) Object.assign(last, parseSessions(blocks.get('sessions')), { progressFile });

  const running = parseProcesses(blocks);
  const gpu = parseGpus(blocks, gpuLimit);
  const end = readLines(blocks.get('end'), endForms);
  const whole = samples.length === wanted.length && blocks.has('sessions') && gpu && end;
  // An nvidia-smi that was given up on is never waited for, so its CPU time is not in the script's own.
  const abandoned = blocks.has('nvidia-timeout') ? gpuLimit / SECOND : 0;
  return {
    kind: 'machine',
    samples,
    gpu,
    running: running && { ...running, endedHook: parseHook(blocks.get('hook'), last?.bootId) },
    keepFiles: output.stdout.includes('@lastcall keep\n') ? parseKeeps(blocks.get('keep')) : end && [],
    answers: parseAnswers(blocks.get('witnesses')),
    ownCpuSeconds: parsed[0] && {
      login: parsed[0].loginCpuSeconds,
      script: (end?.spent[0]?.[0] ?? 0) / TICKS_PER_SECOND + abandoned,
    },
    disksAreShared: parsed.some(({ disksAreShared }) => disksAreShared) || undefined,
    cloud: parsed[0]?.cloud,
    instanceId: parsed[0]?.instanceId,
    failure: blame(output.failure, blocks, options) ?? (whole ? undefined : incomplete(output, blocks)),
    greeted: output.greeted,
    hostKey: output.hostKey,
  };
}

/** They are asked at once, so their lines arrive mixed, each after its pid. */
function parseAnswers(block: string | undefined): MachineObservation['answers'] {
  if (block === undefined) return undefined;
  const answers: Record<string, string> = {};
  for (const [, pid = '', line = ''] of block.matchAll(/^(\d+) (.*\n)/gm)) answers[pid] = (answers[pid] ?? '') + line;
  return answers;
}

function parseHook(block: string | undefined, bootId = 'unread'): Running['endedHook'] {
  const line = readLines(block, hookForms)?.ended.find(([boot]) => boot === bootId);
  return (
    line && { startSeconds: line[1] / TICKS_PER_SECOND, endSeconds: line[2], cpuSeconds: line[3] / TICKS_PER_SECOND }
  );
}

function parseKeeps(block: string | undefined): MachineObservation['keepFiles'] {
  const lines = readLines(block, keepForms);
  const now = lines?.now[0]?.[0];
  if (!lines || now === undefined) return 'unread';
  return lines.file.map(([touched, user, content, ...words]) => ({
    user,
    touched,
    ageSeconds: now - touched,
    text: content === 'text' ? words.join(' ') : undefined,
  }));
}

function parseProgress(block: string | undefined): Sample['progressFile'] {
  const lines = readLines(block, progressForms);
  const [changed] = lines?.changed ?? [];
  if (changed) return { ageSeconds: changed[1] - changed[0] };
  return { unread: excerpt(lines?.unread[0]?.join(' ') ?? 'the probe did not get that far') };
}

/** After a slow login, the script's own waiting can use up the deadline. That is no sign of a hang. */
function blame(
  failure: ProbeFailure | undefined,
  blocks: Map<string, string>,
  { timeout }: ProbeOptions,
): ProbeFailure | undefined {
  if (failure?.kind !== 'stalled' || !blocks.has('wait') || blocks.has('end')) return failure;
  const message = `it answered, but the probe did not finish within ${formatDuration(timeout)}; raise ssh.timeout`;
  return { kind: 'unseen', cause: 'slow answer', message };
}

function incomplete({ stdout, stderr = '', exitStatus }: ProbeOutput, blocks: Map<string, string>): ProbeFailure {
  if (blocks.size > 0 || stdout.includes('@lastcall')) {
    return { kind: 'unseen', cause: 'cut-off output', message: "the probe's output was cut off or garbled" };
  }
  const status = exitStatus === undefined ? '' : ` (exit status ${exitStatus})`;
  const said = excerpt(stderr) || excerpt(stdout);
  const message = `the login did not run the probe${status}${said && `, and said: ${said}`}`;
  return { kind: 'unseen', cause: 'probe did not run', message };
}
