// The inference servers that count their requests for Prometheus. Reading that page is not one of them.
import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { count } from '../probe/blocks.ts';
import { commandOf, program, witness } from './witness.ts';

const forms = { served: z.tuple([count]), open: z.tuple([count]) };

const answering = (open: [number][]) => {
  const [[requests] = [0]] = open;
  return requests > 0 ? `is answering ${counted(requests, 'request')}` : undefined;
};

/** Its workers spin while they wait, so their CPU time shows nothing. */
export const vllm = witness({
  id: 'vllm',
  name: 'vLLM',
  about: '`/metrics`. Use is a request that is open, or was answered since the last check.',
  command: program('vllm serve|vllm[.]entrypoints[.]openai[.]api_server'),
  clues: ['vllm'],
  ask: `
    locate "$(option --port)" 8000
    get /metrics
    total served 'vllm:(request_success|prompt_tokens|generation_tokens)_total'
    total open 'vllm:num_requests_(running|waiting|swapped)'`,
  forms,
  used: 'answered a request',
  judge({ process, answer: { served, open }, under }) {
    if (open.length === 0) return undefined;
    return { doing: answering(open), parts: under(process), counters: served.flat(), closes: 'vLLM, with its model' };
  },
});

const TGI_LAUNCHER = new RegExp(program('text-generation-launcher'));

/** Its router listens only once the model is loaded, and lists no series before the first request. */
export const tgi = witness({
  id: 'tgi',
  name: 'TGI',
  about: 'As vLLM.',
  command: program('text-generation-router(-v[0-9])?'),
  clues: ['text-generation-router'],
  ask: `
    locate "$(option --port)" 3000
    get /metrics
    total served 'tgi_request_(count|success)'
    total open tgi_batch_current_size`,
  forms,
  used: 'answered a request',
  judge({ process, answer: { served, open }, running, under }) {
    const launcher = running.processes.find((it) => it.pid === process.parent && TGI_LAUNCHER.test(commandOf(it)));
    const parts = launcher ? [launcher, ...under(launcher)] : [];
    return { doing: answering(open), parts, counters: served.flat(), closes: 'TGI, with its model' };
  },
});

/** It counts a request while it waits and once it is over, but not while it runs. */
export const triton = witness({
  id: 'triton',
  name: 'Triton',
  about: 'As vLLM.',
  command: program('tritonserver'),
  clues: ['tritonserver'],
  ask: `
    locate "$(option --metrics-port)" 8002
    get /metrics
    total served 'nv_inference_request_(success|failure)'
    total open nv_inference_pending_request_count`,
  forms,
  used: 'answered a request',
  judge({ process, answer: { served, open }, under }) {
    if (served.length === 0) return undefined;
    const computing = [process, ...under(process)];
    return { doing: answering(open), computing, counters: served.flat(), closes: 'Triton, with its models' };
  },
});
