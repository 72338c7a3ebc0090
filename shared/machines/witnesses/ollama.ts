import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { word } from '../probe/blocks.ts';
import { program, witness } from './witness.ts';

/**
 * Ollama counts nothing. But each request moves the time at which its model expires, and a model that came and went
 * between two looks was a child process, which the kernel counts.
 */
export const ollama = witness({
  id: 'ollama',
  name: 'Ollama',
  about: '`/api/ps`. Use is a request, or a model loaded or unloaded, since the last check.',
  command: program('ollama (serve|start)'),
  clues: ['ollama'],
  ask: `
    locate "$(variable OLLAMA_HOST | sed 's/.*://')" 11434
    get /api/ps
    case $reply in *'"models"'*) ;; *) give_up it gave no usable answer ;; esac
    objects model expires_at`,
  forms: { model: z.tuple([word]) },
  used: 'answered a request or unloaded a model',
  judge: ({ process, answer: { model }, under }) => ({
    computing: [process, ...under(process)],
    counters: [process.reapedFaults, ...model.flat().sort()],
    closes: model.length > 0 ? `Ollama, with ${counted(model.length, 'loaded model')}` : 'Ollama',
  }),
});
