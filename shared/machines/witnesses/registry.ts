import { dstackRunner, dstackShim } from './dstack.ts';
import { tgi, triton, vllm } from './inference.ts';
import { jupyter } from './jupyter.ts';
import { ollama } from './ollama.ts';
import { rayHead, rayNode } from './ray.ts';
import { skypilot } from './skypilot.ts';
import { slurmController, slurmNode, slurmSteps } from './slurm.ts';
import { vscode } from './vscode.ts';
import { shellWord } from '../../model/text.ts';
import type { Witness } from './witness.ts';

export const WITNESSES: Witness[] = [
  jupyter,
  rayHead,
  rayNode,
  skypilot,
  dstackShim,
  dstackRunner,
  slurmController,
  slurmSteps,
  slurmNode,
  vscode,
  vllm,
  tgi,
  triton,
  ollama,
];

const asked = WITNESSES.filter(({ ask }) => ask !== undefined);
const clues = asked.flatMap(({ clues = [' '] }) => clues);

// BusyBox's awk compiles an expression that is held in a variable anew for every line.
const matches = (command: string) => `s ~ /${command.replaceAll('/', '\\/')}/`;
const rules = asked.map(({ id, command }) => `if (${matches(command)}) kind[pid] = "${id}"`).join('; ');
const anyOfThem = matches(clues.map((clue) => clue.replace(/[^\w-]/g, '.')).join('|'));

/** Their part of the probe's script. */
export const witnessScript = [
  `applications=${shellWord(`${anyOfThem} { ${rules} }`)}\n`,
  `clues=${shellWord(clues.join('|'))}\n`,
  ...asked.map(({ id, ask }) => `ask_${id}() {${ask}\n}\n`),
].join('');
