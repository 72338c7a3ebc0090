// A real Jupyter Server. Needs the tool `jupyter`.
import { shellWord } from '../../../shared/model/text.ts';
import { until } from '../wait.ts';
import { applicationOn } from './host.ts';

// What a browser does with a kernel's websocket. With no code to run it stays connected, and polls as JupyterLab does.
const BROWSER = `
import json, os, sys, time, urllib.request, uuid, websocket
base, kernel, *code = sys.argv[1:]
headers = {'Authorization': 'token ' + os.environ['JUPYTER_TOKEN']}
socket = websocket.create_connection(f'ws://{base}api/kernels/{kernel}/channels', header=headers)
while not code:
    for path in ('contents', 'sessions', 'kernels', 'terminals'):
        try: urllib.request.urlopen(urllib.request.Request(f'http://{base}api/{path}', headers=headers)).read()
        except OSError: pass
    time.sleep(0.5)
header = dict(msg_id=uuid.uuid4().hex, msg_type='execute_request', session='tab', username='', version='5.3')
socket.send(json.dumps(dict(header=header, parent_header={}, metadata={}, channel='shell', content=dict(code=code[0], silent=False))))
while True:
    message = json.loads(socket.recv())
    if message['parent_header'].get('msg_id') == header['msg_id'] and message['content'].get('execution_state') == code[1]: break
`;

/** `base` is the prefix that JupyterHub gives a user's server, and `program` its name. `flags` are further options. */
export async function startJupyter(
  machine,
  { port = 8888, base = '/', token = 'a-secret-of-the-notebook', program, flags = '', env } = {},
) {
  const app = applicationOn(machine, `jupyter-${port}`, { env: { JUPYTER_TOKEN: token, ...env } });
  const url = `127.0.0.1:${port}${base}`;
  const authorized = `-H "Authorization: token $JUPYTER_TOKEN"`;
  const api = async (path, method = 'GET', body) => {
    const data = body ? `-d ${shellWord(JSON.stringify(body))}` : '';
    return JSON.parse((await app.request(`${url}api/${path}`, `${authorized} -X ${method} ${data}`)) || 'null');
  };
  const renamed = program && app.write(program, 'from jupyter_server.serverapp import main\nmain()\n');
  const options = `--allow-root --ip=127.0.0.1 --port=${port} --ServerApp.base_url=${base} ${flags}`;
  app.start(`${renamed ? `python ${renamed}` : 'jupyter-server'} ${options}`);
  await app.answers(`${url}api/status`, authorized);
  const browser = `python ${app.write('browser.py', BROWSER)} ${url}`;

  return {
    ...app,
    api,
    token,
    /** Saves a file, as autosave does while someone edits. */
    save: (name = 'notes.txt') => api(`contents/${name}`, 'PUT', { type: 'file', format: 'text', content: 'edited' }),
    async startKernel() {
      const { id } = await api('kernels', 'POST', {});
      const state = async () => (await api(`kernels/${id}?no_track_activity=1`)).execution_state;
      const send = async (code, awaited) => {
        await app.run(`${browser} ${id} ${shellWord(code)} ${awaited}`);
        await until(`the kernel to be ${awaited}`, async () => (await state()) === awaited);
      };
      await send('variable = 1', 'idle');
      return {
        id,
        /** Runs a cell to its end. */
        runCell: (code) => send(code, 'idle'),
        /** Starts a cell and closes the browser. */
        startCell: (code = 'import time\nwhile True: time.sleep(30)') => send(code, 'busy'),
        async interrupt() {
          await api(`kernels/${id}/interrupt`, 'POST', {});
          await until('the kernel to be idle', async () => (await state()) === 'idle');
        },
        /** The browser is outside the host's process list, as at the far end of a forwarded port. */
        async openTab() {
          app.startOutside(`${browser} ${id}`);
          await until('the tab to connect', async () => (await api(`kernels/${id}`)).connections > 0);
        },
      };
    },
  };
}
