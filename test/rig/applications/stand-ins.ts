// Stand-ins for applications that need a GPU or a cloud. Each has its original's command lines, and answers what a witness
// asks in the form that the original's source gives. Needs the tool `jupyter`, for its Python.
import { randomUUID } from 'node:crypto';
import { shellWord } from '../../../shared/model/text.ts';
import { until } from '../wait.ts';
import { applicationOn } from './host.ts';

// Serves the pages in pages.json, and logs each request. With the argument `worker` it only waits.
const SERVER = `
import http.server, json, os, signal, sys
if 'worker' in sys.argv: signal.pause()
class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        page = json.load(open('pages.json')).get(self.path)
        self.send_response(404 if page is None else 200); self.end_headers(); self.wfile.write((page or '').encode())
http.server.HTTPServer(('0.0.0.0', int(os.environ['LISTEN'])), Pages).serve_forever()
`;

function serverOn(machine, name, port) {
  const app = applicationOn(machine, name, { env: { LISTEN: port } });
  app.write('server.py', SERVER);
  return { ...app, serve: (pages) => app.write('pages.json', JSON.stringify(pages)) };
}

/** Ends the host's one process with this in its command line, and all of its process group. */
async function endGroup(machine, text) {
  const find = () =>
    machine
      .run('ps -A -ww -o pgid=,args=')
      .split('\n')
      .find((row) => row.includes(text));
  machine.run(`kill -9 -${parseInt(find())}`);
  await until('the job to end', () => !find());
}

async function inferenceServer(machine, name, port, command, metrics) {
  const app = serverOn(machine, name, port);
  const requests = { served: 0, open: 0 };
  const count = (served, open) => {
    requests.served += served;
    requests.open += open;
    app.serve({ '/metrics': metrics(requests), '/health': '' });
  };
  count(0, 0);
  app.start(command(app));
  await app.answers(`127.0.0.1:${port}/health`);
  return {
    ...app,
    /** One request, which is over when this returns. */
    infer: () => count(1, 0),
    /** Gives a function that ends it. */
    startRequest: () => (count(0, 1), () => count(1, -1)),
  };
}

const withChild = (child, main) => `sh -c ${shellWord(`${child} & exec ${main}`)}`;

export const startVllm = (machine, { port = 8000, flags = `--port ${port}` } = {}) =>
  inferenceServer(
    machine,
    `vllm-${port}`,
    port,
    (app) =>
      withChild(
        `${app.binary('VLLM::EngineCore')} server.py worker`,
        `python ${app.write('vllm', SERVER)} serve tiny --api-key a-secret-of-the-server ${flags}`,
      ),
    ({ served, open }) => `# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="tiny"} ${open}.0
vllm:num_requests_waiting{engine="0",model_name="tiny"} 0.0
vllm:prompt_tokens_total{engine="0",model_name="tiny"} ${(served * 1e7).toExponential()}
vllm:request_success_total{engine="0",finished_reason="stop",model_name="tiny"} ${served}.0
vllm:request_success_created{engine="0",finished_reason="stop",model_name="tiny"} 1.7e+09
process_cpu_seconds_total ${Date.now() / 1000}
`,
  );

export const startTgi = (machine, { port = 3000 } = {}) =>
  inferenceServer(
    machine,
    'tgi',
    port,
    (app) =>
      withChild(
        `python ${app.write('text-generation-server', SERVER)} serve worker & ${app.binary('text-generation-router')} server.py --port ${port}`,
        `${app.binary('text-generation-launcher')} server.py worker`,
      ),
    ({ served, open }) =>
      served + open === 0
        ? ''
        : `# TYPE tgi_request_count counter\ntgi_request_count ${served + open}\ntgi_request_success ${served}\ntgi_batch_current_size ${open}\n`,
  );

export const startTriton = (machine, { port = 8002 } = {}) =>
  inferenceServer(
    machine,
    'triton',
    port,
    (app) => `${app.binary('tritonserver')} server.py --model-repository=models --metrics-port=${port}`,
    ({ served, open }) => `# TYPE nv_inference_request_success counter
nv_inference_request_success{model="tiny",version="1"} ${served}
nv_inference_request_failure{model="tiny",reason="OTHER",version="1"} 0
nv_inference_pending_request_count{model="tiny",version="1"} ${open}
`,
  );

const SKYLET = `
import os, signal, sqlite3
os.makedirs('.sky', exist_ok=True)
table = sqlite3.connect('.sky/jobs.db', isolation_level=None)
table.execute('PRAGMA journal_mode=WAL')
table.execute('CREATE TABLE jobs (job_id INTEGER PRIMARY KEY AUTOINCREMENT, job_name TEXT, status TEXT)')
open('ready', 'w')
signal.pause()
`;

/** SkyPilot's daemon, with a real SQLite job table that it keeps open. */
export async function startSkyPilot(machine) {
  const app = applicationOn(machine, 'skypilot');
  app.write('sky/skylet/skylet.py', SKYLET);
  machine.program('python3', `#!/bin/sh\nexec ${app.binary('python3')} "$@"\n`);
  app.start('python -m sky.skylet.skylet');
  await until('the job table', () => app.run('ls ready'));
  const sql = (statement) =>
    app.run(
      `python -c 'import sqlite3, sys; sqlite3.connect(".sky/jobs.db", isolation_level=None).execute(sys.argv[1])' ${shellWord(statement)}`,
    );
  const addJob = (status) => sql(`INSERT INTO jobs (status) VALUES ('${status}')`);
  const driver = 'echo "SKYPILOT_JOB_ID <1>"';
  return {
    ...app,
    /** Only its row, in any of SkyPilot's states. */
    addJob,
    queueJob: () => addJob('PENDING'),
    /** One that waits for data. Gives a function that ends it. */
    async startJob() {
      await addJob('RUNNING');
      app.start(`sh -c ${shellWord(`${driver} && sleep 86400; true`)}`);
      await app.shows(/^sleep 86400/m);
      return () => endGroup(machine, driver);
    },
    finishJobs: () => sql(`UPDATE jobs SET status = 'SUCCEEDED'`),
  };
}

/** dstack's shim. A job's runner is started beside it, and not in a container. */
export async function startDstack(machine) {
  const app = serverOn(machine, 'dstack', 10998);
  const id = randomUUID();
  /** One of `pending`, `preparing`, `pulling`, `creating`, `running` and `terminated`; without it, there is no task. */
  const setTask = (status) =>
    app.serve({
      '/api/tasks': JSON.stringify({ tasks: status ? [{ id, status }] : [] }),
      [`/api/tasks/${id}`]: JSON.stringify({ id, status, termination_reason: '', ports: [{ host: 1, container: 2 }] }),
    });
  setTask();
  app.start(`${app.binary('dstack-shim')} server.py`);
  await app.answers('127.0.0.1:10998/api/tasks');
  const runner = `${app.binary('dstack-runner')} ${app.write('runner.py', "import subprocess, sys\nsubprocess.run(['/bin/sh', '-c', sys.argv[1]])\n")}`;
  const run = async (command) => {
    setTask('running');
    app.start(`${runner} ${shellWord(`true && ${command}`)}`);
    await app.shows(new RegExp(`^${command}`, 'm'));
    return () => (setTask('terminated'), endGroup(machine, 'dstack-runner'));
  };
  return {
    ...app,
    setTask,
    /** Each gives a function that ends it. */
    startJob: () => run('sleep 86400'),
    startDevEnvironment: () => run('tail -f /dev/null'),
  };
}
