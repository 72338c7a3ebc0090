// A real code-server, with Chromium as its user. Needs the tools `code-server` and `chromium`.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { toolHome } from '../tools.js';
import { until } from '../wait.ts';
import { applicationOn } from './host.ts';

// Opens notes.txt, and then types whatever appears in the file `keys`.
const BROWSER = `
import { readFileSync, writeFileSync } from 'node:fs';
const { chromium } = await import(process.argv[2]);
const browser = await chromium.launch({ executablePath: '/usr/bin/chromium', args: ['--no-sandbox'] });
const page = await browser.newPage();
const project = process.cwd() + '/project';
const payload = JSON.stringify([['openFile', 'vscode-remote://127.0.0.1:8080' + project + '/notes.txt']]);
await page.goto('http://127.0.0.1:8080/?' + new URLSearchParams({ folder: project, payload }), { timeout: 0 });
await page.getByText('first line').click({ timeout: 0 });
writeFileSync('keys', '');
for (;;) {
  const keys = readFileSync('keys', 'utf8');
  if (keys) await page.keyboard.type(keys, { delay: 100 }).then(() => writeFileSync('keys', ''));
  await page.waitForTimeout(100);
}
`;

const SETTINGS = {
  'telemetry.telemetryLevel': 'off',
  'extensions.autoCheckUpdates': false,
  'security.workspace.trust.enabled': false,
  'workbench.startupEditor': 'none',
};

export async function startCodeServer(machine) {
  const app = applicationOn(machine, 'code-server', { tool: 'code-server' });
  app.write('project/notes.txt', 'first line\n');
  app.write('data/User/settings.json', JSON.stringify(SETTINGS));
  const quiet = '--disable-telemetry --disable-update-check --disable-workspace-trust';
  const entry = `${toolHome('code-server')}/share/code-server/out/node/entry.js`;
  app.start(`node ${entry} --auth none --bind-addr 127.0.0.1:8080 --user-data-dir data ${quiet}`);
  await app.answers('127.0.0.1:8080/healthz');
  const typed = () => until('the editor', () => readFileSync(app.path('keys'), 'utf8') === '', 300_000);

  return {
    ...app,
    async openTab() {
      const playwright = fileURLToPath(new URL('../../../node_modules/playwright-core/index.mjs', import.meta.url));
      const close = app.startOutside(`${process.execPath} ${app.write('browser.mjs', BROWSER)} ${playwright}`);
      await typed();
      await app.shows(/--type=extensionHost/);
      return { close, type: (keys) => (app.write('keys', keys), typed()) };
    },
  };
}
