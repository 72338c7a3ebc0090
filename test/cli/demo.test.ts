import { readdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { unmetPromises } from '../../shared/demo/site.ts';
import { runCli } from '../rig/cli.ts';
import { scratchFolder } from '../rig/scratch.ts';

test('with no config, start runs the labelled demo on Node alone, and leaves nothing behind', async () => {
  const cwd = scratchFolder();
  const { status, stdout, stderr } = await runCli(['start'], { cwd, env: { PATH: '', TMPDIR: cwd } });
  expect(stderr).toMatch(/^There is no .*lastcall\.yml, so here is the demo/);
  expect(stdout).toMatch(/^DEMO: three pretend hosts/);
  const idle = /(\S+) is the idle one/.exec(stdout)[1];
  const announced = [
    ...stderr.matchAll(/lastcall (warning|acted|confirmed) \(demo\).*\n(?: +To keep .*\n)? +• (\S+):/g),
  ];
  expect(announced.map(([, step, name]) => [step, name])).toEqual([
    ['warning', idle],
    ['acted', idle],
    ['confirmed', idle],
  ]);
  expect([status, readdirSync(cwd)]).toEqual([0, []]);
});

test("the demo takes the hosts' word for what happened, not only lastcall's", () => {
  const site = (stopped) => ({
    hosts: Object.fromEntries(
      ['busy', 'idle', 'stalling'].map((name) => [name, { name, wasStopped: () => stopped.includes(name) }]),
    ),
  });
  const reply = {
    targets: [
      { name: 'busy', verdict: 'busy' },
      { name: 'stalling', verdict: 'hung' },
    ],
    history: ['warned', 'acted', 'confirmed'].map((event) => ({ name: 'idle', event })),
  };
  expect(unmetPromises(site(['idle']), reply)).toEqual([]);
  expect(unmetPromises(site(['busy']), reply)).toEqual([
    'the idle host was not stopped',
    'the busy host was not left at work',
  ]);
  expect(unmetPromises(site(['idle']), { targets: [], history: [] })).toHaveLength(5);
});
