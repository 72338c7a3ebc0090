// The inference servers that count their requests for Prometheus. Reading that page is not one of them.
import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { count } from '../probe/blocks.ts';
import { program, runs, witness } from './witness.ts';

/** `served` and `open` match the series that count finished requests and those under way. */
const byMetrics = (portFlag: string, defaultPort: number, series: Record<'served' | 'open', string>) => ({
  about: '`/metrics`. Use is a request that is open, or was answered since the last check.',
  ask: `
    locate "$(option ${portFlag})" ${defaultPort}
    get /metrics
    total served '${series.served}'
    total open '${series.open}'`,
  forms: { served: z.tuple([count]), open: z.tuple([count]) },
  used: 'answered a request',
});

const answering = (open: [number][]) => {
  const [[requests] = [0]] = open;
  return requests > 0 ? `is answering ${counted(requests, 'request')}` : undefined;
};

/** Its workers spin while they wait, so their CPU time shows nothing. */
export const vllm = witness({
  id: 'vllm',
  name: 'vLLM',
  command: program('vllm serve|vllm[.]entrypoints[.]openai[.]api_server'),
  clues: ['vllm'],
  ...byMetrics('--port', 8000, {
    served: 'vllm:(request_success|prompt_tokens|generation_tokens)_total',
    open: 'vllm:num_requests_(running|waiting|swapped)',
  }),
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
  command: program('text-generation-router(-v[0-9])?'),
  clues: ['text-generation-router'],
  ...byMetrics('--port', 3000, { served: 'tgi_request_(count|success)', open: 'tgi_batch_current_size' }),
  judge({ process, answer: { served, open }, running, under }) {
    const launcher = running.processes.filter(({ pid }) => pid === process.parent).find(runs(TGI_LAUNCHER));
    const parts = launcher ? [launcher, ...under(launcher)] : [];
    return { doing: answering(open), parts, counters: served.flat(), closes: 'TGI, with its model' };
  },
});

/** It counts a request while it waits and once it is over, but not while it runs. */
export const triton = witness({
  id: 'triton',
  name: 'Triton',
  command: program('tritonserver'),
  clues: ['tritonserver'],
  ...byMetrics('--metrics-port', 8002, {
    served: 'nv_inference_request_(success|failure)',
    open: 'nv_inference_pending_request_count',
  }),
  judge({ process, answer: { served, open }, under }) {
    if (served.length === 0) return undefined;
    const computing = [process, ...under(process)];
    return { doing: answering(open), computing, counters: served.flat(), closes: 'Triton, with its models' };
  },
});
