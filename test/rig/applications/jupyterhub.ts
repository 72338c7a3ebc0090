// A real JupyterHub with one user's server. Needs the tool `jupyterhub`.
import { until } from '../wait.ts';
import { applicationOn } from './host.ts';

// Requests go straight to the hub and to the user's server, so its proxy routes nothing.
const CONFIG = `
import os
from jupyterhub.proxy import Proxy
class NoProxy(Proxy):
    should_start = False
    async def add_route(self, *route): pass
    async def get_all_routes(self): return {}
c.JupyterHub.proxy_class = NoProxy
c.JupyterHub.authenticator_class = 'dummy'
c.JupyterHub.spawner_class = 'simple'
c.JupyterHub.services = [dict(name='test', api_token='a-secret-of-the-test', admin=True)]
c.SimpleLocalProcessSpawner.home_dir_template = os.getcwd() + '/{username}'
c.Spawner.port = 41234
c.Spawner.http_timeout = 120
c.Spawner.args = ['--allow-root']
`;

export async function startJupyterHub(machine) {
  const app = applicationOn(machine, 'jupyterhub', { tool: 'jupyterhub' });
  const call = async (url, method = 'GET') =>
    JSON.parse((await app.request(url, `-H 'Authorization: token a-secret-of-the-test' -X ${method}`)) || 'null');
  const asHub = (path, method) => call(`127.0.0.1:8081/hub/api/users/ada${path}`, method);
  const asUser = (path, method) => call(`127.0.0.1:41234/user/ada/api/${path}`, method);
  app.start(`jupyterhub -f ${app.write('config.py', CONFIG)}`);
  await app.answers('127.0.0.1:8081/hub/api/');
  await asHub('', 'POST');
  await asHub('/server', 'POST');
  await until("the user's server", () => asUser('status'));
  return {
    ...app,
    asUser,
    /** What an idle culler reads: when the hub and the user's server last saw the user. */
    clocks: async () => [(await asHub('')).last_activity, (await asUser('status')).last_activity],
  };
}
