import { join } from 'node:path';
import { deflateRawSync } from 'node:zlib';
import { LONGEST_ARGUMENT } from '../../shared/runbook/run.ts';
import { MAX_JSON_BYTES } from '../../shared/store/format.ts';
import { openStore } from '../../shared/store/open.ts';
import { itemKey } from '../../shared/store/table.ts';
import { LARGEST_KUBECONFIG } from '../../shared/transport/kubernetes/kubeconfig.ts';
import { MAX_KEY_BYTES } from '../../shared/transport/ssh/keyring.ts';
import { MAX_KNOWN_HOSTS_BYTES } from '../../shared/transport/ssh/trust.ts';
import { kubeconfigFor, startEndless } from '../limits/endless.ts';
import { configOf, CONFIGS, HOST, HOSTS_FILES } from '../limits/oversized.ts';
import { configFolder } from '../rig/cli.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { makeKey } from '../rig/sshd.ts';
import { startStalling } from '../rig/stalling.ts';
import { rawEmbeddedTable } from '../store/raw-table.ts';
import { amount, note, verdict } from './figures.ts';
import { measureCli, nodeWorker, runWorker } from './processes.ts';

const CAP = { heapMiB: 256, seconds: 60 };
/** Judged by CPU time, which the machine's load hardly changes. */
const QUICK_SECONDS = 5;
const HEAP_CAP = `--max-old-space-size=${CAP.heapMiB}`;
const TIME_CAP = ['timeout', '--signal=KILL', String(CAP.seconds)];

function judge(limit, refusal, { status, said, seconds, cpuSeconds, peakMiB }, wantedStatus) {
  const refused = status === wantedStatus && refusal.test(said);
  const ended = `ended with ${status ?? 'a signal'}: ${said.slice(0, 400)}`;
  const took = () => `${amount(seconds, 's')}, ${amount(cpuSeconds, 's of CPU')}, ${amount(peakMiB, 'MiB')}`;
  verdict(`past the limit on ${limit}`, refused && cpuSeconds <= QUICK_SECONDS, refused ? took() : ended);
}

async function throughCli(limit, refusal, { cwd, env, args = ['scan'], status }) {
  const result = await measureCli([...args, '--json'], { cwd, env, wrapper: TIME_CAP, nodeOptions: [HEAP_CAP] });
  judge(limit, refusal, { ...result, said: result.stdout + result.stderr }, status);
}

async function ofFiles() {
  for (const [limit, files, refusal] of [...CONFIGS, ...HOSTS_FILES]) {
    await throughCli(limit, refusal, { cwd: scratchFolder(files()), status: 2 });
  }
  const cwd = configFolder(configOf({ hosts: { list: [HOST] } }));
  const args = ['pause', '--reason', 'x'.repeat(LONGEST_ARGUMENT + 1)];
  await throughCli('an argument', /<=\d+ characters/, { cwd, args, status: 2 });
}

async function ofSsh() {
  const server = await startStalling('flood');
  const hosts = { list: [`test@${server.host}:${server.port}`] };
  const folder = (ssh, files) => configFolder(configOf({ hosts }, { ssh }), files);
  const identityFile = makeKey().file;
  try {
    const key = folder({ identityFile: 'key' }, { key: Buffer.alloc(MAX_KEY_BYTES + 1) });
    await throughCli('a key file', /larger than \d+ KiB/, { cwd: key, status: 2 });
    const known = folder({ identityFile, knownHostsFile: 'known' }, { known: Buffer.alloc(MAX_KNOWN_HOSTS_BYTES + 1) });
    await throughCli('known_hosts', /"unknown".*larger than \d+ KiB/, { cwd: known, status: 0 });
    await throughCli('probe output', /"unknown".*printed more than/, { cwd: folder({ identityFile }), status: 0 });
  } finally {
    await server.stop();
  }
}

async function ofReplies({ url }) {
  const pods = configOf({ kubernetes: { namespaces: ['default'], jumpPods: true } });
  const cluster = (kubeconfig) => {
    const cwd = configFolder(pods, { kubeconfig });
    return { cwd, env: { KUBECONFIG: join(cwd, 'kubeconfig') }, status: 1 };
  };
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'yes', interactiveMode: 'Never' };
  await throughCli('a kubeconfig', /over the limit of 4 MiB/, cluster('#'.repeat(LARGEST_KUBECONFIG + 1)));
  await throughCli("a credential plugin's output", /over the limit of 1 MiB/, cluster(kubeconfigFor(url, { exec })));
  await throughCli('a reply from Kubernetes', /over the limit of 64 MiB/, cluster(kubeconfigFor(url)));

  const aws = (config, args) => ({ cwd: configFolder(config), env: { AWS_ENDPOINT_URL: url }, args, status: 1 });
  const instances = { ec2: { regions: ['us-east-1'] } };
  await throughCli('a reply from EC2', /over the limit of 32 MiB/, aws(configOf(instances)));
  const onTable = configOf(instances, { store: { table: 'lastcall' } });
  await throughCli('a reply from DynamoDB', /over the limit of 32 MiB/, aws(onTable, ['status']));
}

/** The scope's listing fails, which raises an alert. Only that error may be in the answer. */
async function ofWebhook(server) {
  const cwd = configFolder(configOf({ ec2: { regions: ['us-east-1'] } }, { alerts: { webhook: server.url } }));
  const before = server.requests;
  const result = await measureCli(['sweep', '--json'], { cwd, wrapper: TIME_CAP, nodeOptions: [HEAP_CAP] });
  const said = `${server.requests - before} posted, ${result.json?.errors.length} failed. ${result.stdout}`;
  judge("a webhook's reply, which is left unread", /^1 posted, 1 failed/, { ...result, said }, 1);
}

async function ofStoredItem() {
  const cwd = configFolder(configOf({ hosts: { list: [HOST] } }));
  const path = join(cwd, '.lastcall');
  const store = await openStore({ path });
  const table = rawEmbeddedTable(path);
  const body = deflateRawSync(Buffer.alloc(8 * MAX_JSON_BYTES, ' '));
  await table.put([{ ...itemKey('hosts:large'), v: 1, body }]);
  table.close();
  await store.close();
  await throughCli('a stored item', /hosts:large is left alone/, { cwd, args: ['status'], status: 1 });
}

async function ofParts({ port }) {
  note('The next three run the code alone, under the same caps: two belong to Lambda, and one needs a whole cluster.');
  const worker = [...TIME_CAP, ...(await nodeWorker('oversized', [HEAP_CAP]))];
  const parts = {
    'an event': /over the limit of 1 MiB/,
    'a runbook answer': /too large for Lambda/,
    'a page from Dask': /over the limit of 32 MiB/,
  };
  for (const [part, refusal] of Object.entries(parts)) {
    const failed = (error) => ({ status: error.code, said: error.message });
    judge(part, refusal, { status: 0, ...(await runWorker(worker, { part, port }).catch(failed)) }, 0);
  }
}

export async function refusals() {
  note(
    `Each refusal comes from the built CLI, capped at ${CAP.heapMiB} MiB of heap and ${CAP.seconds} s, and may take ${QUICK_SECONDS} s of CPU.`,
  );
  await ofFiles();
  await ofSsh();
  await ofStoredItem();
  const endless = await startEndless();
  try {
    await ofReplies(endless);
    await ofWebhook(endless);
    await ofParts(endless);
  } finally {
    endless.stop();
  }
}
