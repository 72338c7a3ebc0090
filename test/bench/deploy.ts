// The first hour with no checkout: a packed tarball, an empty folder, and moto. It needs the package registry or its cache.
import { strict as assert } from 'node:assert';
import { execFile } from 'node:child_process';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { deployStack, startAccount } from '../rig/lambda.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { note } from './figures.ts';
import { ROOT } from './processes.ts';

const exec = promisify(execFile);
const HOST = '127.0.0.1:1';

async function install() {
  const prefix = scratchFolder();
  const { stdout } = await exec('npm', ['pack', '--json', '--pack-destination', prefix], { cwd: ROOT });
  const [{ filename, size, unpackedSize }] = JSON.parse(stdout);
  note(`the tarball has ${(size / 1e6).toFixed(1)} MB, and ${(unpackedSize / 1e6).toFixed(1)} MB unpacked`);
  await exec('npm', ['install', '--prefer-offline', '--no-audit', '--prefix', prefix, join(prefix, filename)]);
  return (args, cwd, { env }) =>
    exec(join(prefix, 'node_modules/.bin/lastcall'), args, {
      cwd,
      env: { PATH: process.env.PATH, HOME: cwd, ...env },
    }).then(
      (output) => ({ status: 0, ...output }),
      (error) => ({ ...error, status: error.code }),
    );
}

export default async function deployFromTarball() {
  const cli = await install();
  const project = scratchFolder({ 'hosts.txt': `ops@${HOST}\n` });
  const account = await startAccount();
  async function succeed(run, ...args) {
    const { status, stdout, stderr } = await run(args);
    assert.equal(status, 0, `lastcall ${args.join(' ')}:\n${stdout}${stderr}`);
    return stdout;
  }
  async function before(run) {
    await succeed(run, 'init', 'hosts.txt');
    await succeed(run, 'sweep');
    await succeed(run, 'hold', HOST, '--for', '8h', '--reason', 'set locally');
    assert.match((await run(['deploy'])).stderr, /names no stack/);
    const file = join(project, 'lastcall.yml');
    writeFileSync(file, readFileSync(file, 'utf8').replace(/^ssh:.*\n( .*\n)*/m, ''));
    appendFileSync(file, '\nstack: first\nssh: { agent: false }\n');
    assert.match(await succeed(run, 'deploy', '--check'), /can be deployed/);
  }
  try {
    const stack = await deployStack(account, { stack: 'first' }, { project, cli, before });
    const { store, targets, history } = JSON.parse(await succeed(stack.run, 'explain', HOST, '--json'));
    assert.match(store, /of stack first/);
    assert.ok(Date.parse(targets[0].heldUntil) > Date.now());
    assert.ok(history.some(({ reasons }) => reasons.includes('set locally')));
    note(`after init, a dry run, a hold and deploy, ${store} holds ${HOST} until ${targets[0].heldUntil}`);
    note((await succeed(stack.run, 'undeploy')).trim());
  } finally {
    await account.stop();
  }
}
