// A real Ollama, with a model of random weights that is made on the spot. Needs the tool `ollama`.
import { shellWord } from '../../../shared/model/text.ts';
import { applicationOn } from './host.ts';

const MAKE_MODEL = `
import gguf, numpy
width, tokens = 64, [b'<unk>', b'<s>', b'</s>'] + [b'<0x%02X>' % byte for byte in range(256)]
model = gguf.GGUFWriter('tiny.gguf', 'llama')
model.add_context_length(256); model.add_embedding_length(width); model.add_block_count(1)
model.add_feed_forward_length(width); model.add_head_count(2); model.add_head_count_kv(2)
model.add_layer_norm_rms_eps(1e-5); model.add_file_type(0); model.add_tokenizer_model('llama')
model.add_token_list(tokens); model.add_token_scores([0.0] * len(tokens)); model.add_token_types([2, 3, 3] + [6] * 256)
def add(name, *shape): model.add_tensor(name + '.weight', numpy.random.default_rng(1).normal(size=shape).astype('float32'))
for name in ('token_embd', 'output'): add(name, len(tokens), width)
for name in ('output_norm', 'blk.0.attn_norm', 'blk.0.ffn_norm'): add(name, width)
for name in ('attn_q', 'attn_k', 'attn_v', 'attn_output', 'ffn_gate', 'ffn_up', 'ffn_down'): add('blk.0.' + name, width, width)
model.write_header_to_file(); model.write_kv_data_to_file(); model.write_tensors_to_file(); model.close()
`;

/** Its model is loaded, and stays so. */
export async function startOllama(machine) {
  const app = applicationOn(machine, 'ollama', { tool: 'ollama', env: { OLLAMA_NO_CLOUD: '1' } });
  app.start('ollama serve');
  await app.answers('127.0.0.1:11434/api/ps');
  app.write('Modelfile', 'FROM ./tiny.gguf\n');
  await app.run(`python ${app.write('make-model.py', MAKE_MODEL)} && ollama create tiny`);
  /** With `keepAlive` 0 the model is unloaded afterwards. */
  const infer = (keepAlive = -1) => {
    const body = { model: 'tiny', prompt: 'a', stream: false, keep_alive: keepAlive, options: { num_predict: 2 } };
    return app.request('127.0.0.1:11434/api/generate', `-d ${shellWord(JSON.stringify(body))}`);
  };
  await infer();
  return { ...app, infer };
}
