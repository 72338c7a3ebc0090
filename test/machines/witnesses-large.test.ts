// The applications that are too large to install for every run. Each is tested once it is named in LASTCALL_APPLICATIONS:
// node test/rig/tools.js ray && LASTCALL_APPLICATIONS=ray npm test -- witnesses-large
import { expect, test } from '@jest/globals';
import { startCodeServer } from '../rig/applications/code-server.ts';
import { startJupyterHub } from '../rig/applications/jupyterhub.ts';
import { startOllama } from '../rig/applications/ollama.ts';
import { startRay } from '../rig/applications/ray.ts';
import { startSlurm } from '../rig/applications/slurm.ts';
import { describeWith } from '../rig/suite.ts';
import { until } from '../rig/wait.ts';
import { onMachine } from './support.ts';
import { said, watch } from './witnesses-support.ts';

const wanted = (process.env.LASTCALL_APPLICATIONS ?? '').split(',');

/** `becomes` waits for a verdict, since these applications learn of their own changes with a delay. */
function testWith(tool, name, body) {
  const run = onMachine((machine) => {
    const next = watch(machine);
    const matches = (expected) => (seen) => {
      // A failure then shows the reasons too.
      expect(seen).toMatchObject({ reasons: seen.verdict === expected.verdict ? seen.reasons : [], ...expected });
      return true;
    };
    const becomes = (expected) => until('the verdict', () => next().then(matches(expected)), 30_000);
    return body(machine, next, becomes);
  });
  (wanted.includes(tool) ? test : test.skip)(name, run, 400_000);
}

describeWith('sshd', 'namespaces')('real applications as witnesses', () => {
  testWith(
    'ray',
    'Ray is busy for a task or a job, quiet for an actor, and idle with none',
    async (machine, next, becomes) => {
      const ray = await startRay(machine);
      await becomes({ verdict: 'idle' });
      await ray.runTask();
      expect(await next()).toMatchObject(said('busy', 'Ray '));
      await becomes({ verdict: 'idle' });
      await ray.startRestingActor();
      await becomes(said('quiet', 'Ray has 1 live actor'));
      expect(await next()).toMatchObject(said('quiet', 'Ray holds 1 actor here'));
      ray.queueTask();
      await becomes(said('busy', 'Ray has 1 task running or queued'));
      await ray.startSleepingTask();
      expect(await next()).toMatchObject(said('busy', 'Ray is running 1 task here'));
      await ray.submitJob();
      await becomes(said('busy', 'Ray has 1 job running or queued'));
    },
  );

  testWith('ray', 'Ray without its dashboard is judged by its workers', async (machine, next, becomes) => {
    const ray = await startRay(machine, { flags: '--include-dashboard=false' });
    await becomes({ verdict: 'idle' });
    await ray.startSleepingTask();
    expect(await next()).toMatchObject(said('busy', 'Ray is running 1 task here'));
  });

  testWith(
    'jupyterhub',
    "JupyterHub's user is not made active by being asked about",
    async (machine, next, becomes) => {
      const hub = await startJupyterHub(machine);
      await hub.asUser('kernels', 'POST');
      // The hub itself is a server that lastcall does not know.
      await becomes(said('quiet', 'Jupyter is unused'));
      const before = await hub.clocks();
      expect((await next({ background: ['jupyterhub'] })).verdict).toBe('idle');
      expect(await hub.clocks()).toEqual(before);
      await hub.asUser('contents', 'POST');
      expect(await next()).toMatchObject(said('busy', 'Jupyter ran a cell or saved a file'));
    },
  );

  testWith('slurm', 'Slurm is busy for a running or queued job, and idle with none', async (machine, next, becomes) => {
    const slurm = await startSlurm(machine);
    await becomes({ verdict: 'idle' });
    await slurm.queueJob('--hold');
    expect(await next()).toMatchObject(said('busy', 'Slurm was given a job'));
    expect(await next()).toMatchObject(said('quiet', 'Slurm has 1 job on hold'));
    await slurm.queueJob();
    expect(await next()).toMatchObject(said('busy', 'Slurm has 1 job running or queued'));
    await slurm.run('salloc --no-shell');
    const allocated = await next();
    expect(allocated).toMatchObject(said('busy', 'Slurm has allocated this node to 1 job'));
    expect(allocated).not.toMatchObject(said('busy', 'Slurm is running a job'));
    await slurm.cancelJobs();
    await slurm.startJob();
    expect(await next()).toMatchObject(said('busy', 'Slurm is running a job'));
    await slurm.cancelJobs();
    await becomes({ verdict: 'idle' });
  });

  testWith(
    'ollama',
    'Ollama is busy for a request, whether its model stays or goes',
    async (machine, next, becomes) => {
      const ollama = await startOllama(machine);
      await becomes({ verdict: 'idle', closes: ['Ollama, with 1 loaded model'] });
      for (const keepAlive of [-1, 0, 0]) {
        await ollama.infer(keepAlive);
        expect(await next()).toMatchObject(said('busy', 'Ollama answered a request'));
        await becomes({ verdict: 'idle', closes: [keepAlive ? 'Ollama, with 1 loaded model' : 'Ollama'] });
      }
    },
  );

  testWith(
    'code-server',
    'code-server is busy for an edit, and idle with an untouched tab or none',
    async (machine, next, becomes) => {
      const editor = await startCodeServer(machine);
      await becomes({ verdict: 'idle', closes: ["VS Code's server"] });
      const tab = await editor.openTab();
      expect(await next()).toMatchObject(said('busy', 'VS Code was used'));
      await becomes({ verdict: 'idle' });
      await tab.type('a few words');
      expect(await next()).toMatchObject(said('busy', 'VS Code was used'));
      tab.close();
      await becomes({ verdict: 'idle' });
    },
  );
});
