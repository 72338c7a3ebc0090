// A real Ray head node. Needs the tool `ray`.
import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { applicationOn } from './host.ts';

export async function startRay(machine, { flags = '' } = {}) {
  // Ray goes on without a dashboard that is slow to start.
  const env = {
    RAY_USAGE_STATS_ENABLED: '0',
    RAY_DASHBOARD_STARTUP_TIMEOUT_S: '300',
    RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT: '300',
  };
  const app = applicationOn(machine, 'ray', { tool: 'ray', env });
  // Ray takes no loopback address for its node. This one exists only in the host's own network namespace.
  await app.run('ip address add 192.0.2.1/32 dev lo');
  // Its sockets' paths must be short, so this folder is mounted nearer the root.
  mkdirSync(app.path('run'));
  await app.run('mount -n --bind run /srv');
  // Ray wants the boot time too. The blanks leave the host's first line room to grow.
  const [bootTime] = /^btime .*\n/m.exec(readFileSync('/proc/stat', 'utf8'));
  appendFileSync(`${machine.folder}/stat`, `${' '.repeat(40)}\n${bootTime}`);
  const sizes = '--num-cpus=1 --object-store-memory=80000000 --temp-dir=/srv/ray --plasma-directory=/srv';
  await app.run(`ray start --head --node-ip-address=192.0.2.1 --disable-usage-stats ${sizes} ${flags} >>log 2>&1`);
  if (!flags.includes('--include-dashboard=false')) await app.answers('127.0.0.1:8265/api/version');
  const driver = (code) => `python ${app.write('driver.py', `import ray, time\nray.init('auto')\n${code}\n`)}`;
  const task = (options, seconds) => `@ray.remote(${options})\ndef wait_for_data(): time.sleep(${seconds})
ray.get(wait_for_data.remote())`;

  return {
    ...app,
    /** A task that is over when this returns. */
    runTask: () => app.run(driver(task('num_cpus=1', 0))),
    async startSleepingTask() {
      app.start(driver(task('num_cpus=1', 86400)));
      await app.shows(/^ray::wait_for_data/m);
    },
    /** It asks for a GPU, which this node lacks. */
    queueTask: () => app.start(driver(task('num_gpus=1', 0))),
    async submitJob() {
      await app.run('ray job submit --address http://127.0.0.1:8265 --no-wait -- sleep 86400');
      await app.shows(/^sleep 86400/m);
    },
    /** Its driver has gone when this returns. */
    startRestingActor: () =>
      app.run(
        driver(`@ray.remote\nclass Cache:\n  def ready(self): pass
ray.get(Cache.options(name='cache', lifetime='detached').remote().ready.remote())`),
      ),
  };
}
