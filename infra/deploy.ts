import { print } from '../shared/cli/output.ts';
import { invokeStack } from '../shared/cli/stack.ts';
import { copyReprieves } from '../shared/engine/controls.ts';
import { Deadline } from '../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../shared/model/time.ts';
import { openStore } from '../shared/store/open.ts';
import { deployable, survey } from './stack/account.ts';
import { osls, OSLS_PACKAGE, packageStack } from './stack/osls.ts';
import { planStack } from './stack/plan.ts';
import { say, script, warn } from './stack/script.ts';

await script('deploy', async (written, folders) => {
  const config = await deployable(written);
  const plan = await planStack(config);
  plan.warnings.forEach(warn);

  const { region } = config.deploy;
  const { ownTable, usedTable = plan.table, tableExists } = await survey(plan, region);
  const bringReprieves = async () => {
    if (usedTable === plan.table) return;
    say(`Copying holds and any pause from table ${usedTable} to ${plan.table}. The history stays in the old one.`);
    const open = (table: string) => openStore({ table, region });
    const [from, to] = await Promise.all([open(usedTable), open(plan.table)]);
    const deadline = Deadline.after(systemClock, 10 * MINUTE);
    const scopes = config.scopes.map(({ settings }) => settings.name);
    await copyReprieves(from, to, deadline, scopes).finally(() => Promise.all([from.close(), to.close()]));
  };
  const createTable = ownTable === plan.table || !tableExists;
  if (!createTable) say(`Table ${plan.table} exists outside the stack, and is used as it is.`);

  const roles = await packageStack(plan, folders, { createTable });
  if (tableExists) await bringReprieves();
  await osls(['deploy', '--package', OSLS_PACKAGE], folders);
  await bringReprieves();
  for (const file of roles) say(`Create or update the role of ${file} in its own account.`);

  say(`Stack ${plan.name} is deployed. This is what it sees from inside Lambda:`);
  const scan = await invokeStack(config, { command: 'scan' });
  print(scan, { config: config.file });
  if (scan.errors.length > 0) throw new Error('The stack cannot see everything. "lastcall doctor" says more.');
});
