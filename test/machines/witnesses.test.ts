import { readdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { startJupyter } from '../rig/applications/jupyter.ts';
import { startDstack, startSkyPilot, startTgi, startTriton, startVllm } from '../rig/applications/stand-ins.ts';
import { describeWith } from '../rig/suite.ts';
import { assess, look, onMachine } from './support.ts';
import { said, watch } from './witnesses-support.ts';

const signal = (machine, name, text) => {
  const row = machine
    .run('ps -A -ww -o pid=,args=')
    .split('\n')
    .find((each) => each.includes(text));
  machine.run(`kill -${name} ${parseInt(row)}`);
};

describeWith(
  'sshd',
  'namespaces',
  'shells',
  'jupyter',
)('applications as witnesses', () => {
  describe('a real Jupyter Server', () => {
    test.concurrent(
      'is busy for a cell or an edit, and idle with a resting kernel and an open tab',
      onMachine(async (machine) => {
        const jupyter = await startJupyter(machine);
        const kernel = await jupyter.startKernel();
        const next = watch(machine);
        const clock = async () => (await jupyter.api('status')).last_activity;
        const before = await clock();
        expect(await next()).toMatchObject(said('quiet', 'Jupyter is new since the last check'));
        const resting = await next();
        expect(resting).toMatchObject({ verdict: 'idle', closes: ['Jupyter, with the variables of 1 kernel'] });
        expect(await clock()).toBe(before);
        expect(JSON.stringify(resting)).not.toContain(jupyter.token);

        await kernel.runCell('variable += 1');
        expect(await next()).toMatchObject(said('busy', 'Jupyter ran a cell or saved a file'));
        await kernel.startCell();
        await next();
        expect(await next()).toMatchObject(said('busy', 'Jupyter is running a cell'));
        await kernel.interrupt();
        await kernel.openTab();
        await next();
        expect((await next()).verdict).toBe('idle');
        await jupyter.save();
        expect((await next()).verdict).toBe('busy');
        expect((await next()).verdict).toBe('idle');

        await kernel.runCell(`import subprocess; subprocess.Popen(['sleep', '7200'])`);
        await next();
        expect(await next()).toMatchObject({ verdict: 'quiet', work: [{ program: 'sleep' }] });
      }),
    );

    test.concurrent(
      "under JupyterHub's name and prefix, stays work whenever it cannot be asked",
      onMachine(async (machine) => {
        const jupyter = await startJupyter(machine, {
          base: '/user/ada/',
          port: 41234,
          program: 'jupyterhub-singleuser',
        });
        const next = watch(machine);
        await next();
        expect((await next()).verdict).toBe('idle');

        signal(machine, 'STOP', 'jupyterhub-singleuser');
        expect(await next({ waits: { witness_limit: 0.5 } })).toMatchObject(said('quiet', 'did not answer in time'));
        expect(machine.run('ps -A -o args=')).not.toMatch(/dev\/tcp|^cat/m);
        signal(machine, 'CONT', 'jupyterhub-singleuser');

        const runtime = '.local/share/jupyter/runtime';
        const file = `${runtime}/${readdirSync(jupyter.path(runtime)).find((name) => /^jpserver-\d+\.json$/.test(name))}`;
        const info = readFileSync(jupyter.path(file), 'utf8');
        renameSync(jupyter.path(file), jupyter.path('elsewhere'));
        symlinkSync(jupyter.path('elsewhere'), jupyter.path(file));
        expect(await next()).toMatchObject(said('quiet', 'cannot read its token'));
        rmSync(jupyter.path(file));
        jupyter.write(file, info.replace(jupyter.token, 'another'));
        expect(await next()).toMatchObject(said('quiet', 'wants a password or a token'));
        jupyter.write(file, info.replace('"/user/ada/"', '"/ HTTP/1.0\\r\\n"'));
        expect(await next()).toMatchObject(said('quiet', 'malformed'));

        // The file's address is never dialled, and no program is given the token as an argument.
        jupyter.write(file, info.replaceAll('127.0.0.1', '127.0.0.2'));
        for (const name of ['bash', 'awk', 'sed', 'grep', 'head', 'tr', 'cat']) {
          machine.program(
            name,
            `#!/bin/sh\necho "${name} $*" >>${machine.folder}/commands\nexec /usr/bin/${name} "$@"\n`,
          );
        }
        await next();
        expect((await next()).verdict).toBe('idle');
        const commands = readFileSync(`${machine.folder}/commands`, 'utf8');
        expect(commands).toContain('127.0.0.1 41234');
        expect(commands).not.toContain(jupyter.token);

        // A slim image, with BusyBox's tools and no bash.
        machine.run(`mount -n --bind ${machine.folder}/commands /usr/bin/bash`);
        rmSync(`${machine.folder}/bin/bash`);
        for (const name of ['awk', 'sed', 'grep', 'head', 'tr', 'ls', 'stat', 'nc']) {
          machine.program(name, `#!/bin/sh\necho ${name} >>${machine.folder}/commands\nexec busybox ${name} "$@"\n`);
        }
        expect(await next()).toEqual(expect.objectContaining({ verdict: 'idle' }));
        expect(readFileSync(`${machine.folder}/commands`, 'utf8')).toMatch(/^nc$/m);
      }),
    );
  });

  describe('stand-ins', () => {
    for (const [name, start] of [
      ['vLLM', startVllm],
      ['TGI', startTgi],
      ['Triton', startTriton],
    ]) {
      test.concurrent(
        `${name} is busy for one request, and idle with only a model and health checks`,
        onMachine(async (machine) => {
          const server = await start(machine, { port: 8123 });
          const next = watch(machine);
          expect((await next()).verdict).toBe('quiet');
          await server.request('127.0.0.1:8123/health');
          expect(await next()).toMatchObject({ verdict: 'idle', closes: [expect.stringContaining(`${name}, with`)] });
          server.infer();
          expect(await next()).toMatchObject(said('busy', `${name} answered a request since the last check`));
          const finish = server.startRequest();
          expect(await next()).toMatchObject(said('busy', `${name} is answering 1 request`));
          finish();
          await next();
          expect((await next()).verdict).toBe('idle');
          server.serve({});
          expect(await next()).toMatchObject(said('quiet', `${name} could not be asked`));
        }),
      );
    }

    test.concurrent(
      'a login that is not root asks too, and a server without its counters stays work',
      onMachine(
        async (machine) => {
          const server = await startVllm(machine, { flags: '' });
          const next = watch(machine);
          await next();
          expect((await next()).verdict).toBe('idle');
          server.serve({ '/metrics': 'process_cpu_seconds_total 1\n' });
          expect(await next()).toMatchObject(said('quiet', 'its answer does not show whether it is used'));

          // Neither names its port, so the first must not speak for both.
          server.infer();
          await startVllm(machine, { port: 8001, flags: '--config second.yaml' });
          await next();
          expect(await next()).toMatchObject(said('quiet', 'its port was not found'));
        },
        { unprivileged: true },
      ),
    );

    test.concurrent(
      "SkyPilot's job table is read and left as it was",
      onMachine(async (machine) => {
        const sky = await startSkyPilot(machine);
        const next = watch(machine);
        expect((await next()).verdict).toBe('idle');
        for (const status of ['INIT', 'PENDING', 'SETTING_UP', 'RUNNING']) await sky.addJob(status);
        const files = () =>
          readdirSync(sky.path('.sky')).map((name) => [name, statSync(sky.path(`.sky/${name}`)).mtimeMs]);
        const before = files();
        expect(await next()).toMatchObject(said('busy', 'SkyPilot has 4 unfinished jobs'));
        expect(files()).toEqual(before);
        const end = await sky.startJob();
        await sky.finishJobs();
        expect(await next()).toMatchObject(said('busy', 'SkyPilot has 1 unfinished job'));
        await end();
        await sky.addJob('FAILED');
        expect(await next()).toMatchObject(said('busy', 'SkyPilot was given a job since the last check'));
        expect((await next()).verdict).toBe('idle');

        // The same reading, with the entry script that SkyPilot gives a pod.
        const { observation } = await next();
        const [init, ...others] = observation.running.processes;
        const entry = { ...init, name: 'bash', args: ['/bin/bash', '-c', '--', 'log_tail || sleep infinity & wait'] };
        const inPod = (seconds) => {
          const loop = { ...entry, pid: 9001, parent: 1, forked: true };
          const pause = { ...entry, pid: 9002, parent: 9001, name: 'sleep', args: ['sleep', seconds] };
          const running = { ...observation.running, processes: [entry, loop, pause, ...others] };
          return assess({ ...observation, running }).work;
        };
        expect(inPod('0.1')).toEqual([]);
        expect(inPod('7200')).toMatchObject([{ program: 'sleep' }]);

        rmSync(sky.path('.sky'), { recursive: true });
        expect(await next()).toMatchObject(said('quiet', 'SkyPilot could not be asked'));
      }),
    );

    test.concurrent(
      'dstack is busy from the pull to the end of a job, and idle with an unused dev environment',
      onMachine(async (machine) => {
        const dstack = await startDstack(machine);
        expect((await look(machine)).verdict).toBe('idle');
        dstack.setTask('pulling');
        expect(await look(machine)).toMatchObject(said('busy', 'dstack is starting'));
        const end = await dstack.startJob();
        expect(await look(machine)).toMatchObject(said('busy', 'dstack is running a job'));
        await end();
        await dstack.startDevEnvironment();
        expect(await look(machine)).toMatchObject({ verdict: 'idle', closes: ['a dstack dev environment'] });
      }),
    );
  });
});
