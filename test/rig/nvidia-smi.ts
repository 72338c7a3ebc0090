// A stand-in for nvidia-smi, after its manual. Its numbers are made up.
import { shellWord } from '../../shared/model/text.ts';

const FIELDS = {
  index: 'index',
  'utilization.gpu': 'percent',
  'memory.used': 'memoryMiB',
  'utilization.memory': 'memoryPercent',
  'power.draw': 'watts',
  'power.limit': 'limitWatts',
  'utilization.encoder': 'encoder',
  'utilization.decoder': 'decoder',
};

const AT_REST = { percent: 0, memoryMiB: 1, memoryPercent: 0, watts: 70, limitWatts: 700, encoder: 0, decoder: 0 };

export const GPU = {
  training: { percent: 100, memoryMiB: 70_000, memoryPercent: 45, watts: 610 },
  deadlocked: { percent: 100, memoryMiB: 70_000, watts: 125 },
  loaded: { memoryMiB: 70_000, watts: 115 },
  waking: { percent: 97, memoryMiB: 0 },
  encoding: { percent: 1, memoryMiB: 400, encoder: 80 },
  mig: { percent: '[N/A]', memoryPercent: '[N/A]', memoryMiB: 90 },
};

/**
 * Each of `gpus` says how it differs from one at rest. `holders` is a pattern for the command lines of the processes
 * that hold them. An `oldDriver` knows no encoder or decoder field.
 */
export function nvidiaSmiScript(gpus, { holders, oldDriver = false } = {}) {
  const cards = gpus.map((gpu, index) => ({ ...AT_REST, ...gpu, index }));
  const known = Object.keys(FIELDS).slice(0, oldDriver ? -2 : undefined);
  const answers = known.map((_, last) => {
    const asked = known.slice(0, last + 1);
    const rows = cards.map((card) => asked.map((field) => card[FIELDS[field]]).join(', '));
    return `--query-gpu=${asked.join(',')}) echo ${shellWord(rows.join('\n'))} ;;`;
  });
  const report = cards.map(
    ({ index, encoder, decoder }) =>
      `GPU 00000000:0${index}:00.0\n    Utilization\n        Encoder    : ${encoder} %\n        Decoder    : ${decoder} %`,
  );
  return `#!/bin/sh
case $1 in
${answers.join('\n')}
--query-gpu=*) echo 'Field is not a valid field to query.'; exit 2 ;;
--query-compute-apps=*) ${holders ? `pgrep -f ${shellWord(holders)} || true` : ':'} ;;
-q) echo ${shellWord(report.join('\n'))} ;;
esac
`;
}
