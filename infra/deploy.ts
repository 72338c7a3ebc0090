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

  const { ownTable, usedTable = plan.table, tableExists } = await survey(plan, config.deploy.region);
  const createTable = ownTable === plan.table || !tableExists;
  if (!createTable) say(`Table ${plan.table} exists outside the stack, and is used as it is.`);

  const roles = await packageStack(plan, folders, { createTable });
  await osls(['deploy', '--package', OSLS_PACKAGE], folders);
  for (const file of roles) say(`Create or update the role of ${file} in its own account.`);
  if (usedTable !== plan.table) {
    say(`Copying holds and any pause, but no history, from table ${usedTable}. If this fails, give them again.`);
    const open = (table: string) => openStore({ table, region: config.deploy.region });
    const [from, to] = await Promise.all([open(usedTable), open(plan.table)]);
    const deadline = Deadline.after(systemClock, 10 * MINUTE);
    await copyReprieves(from, to, deadline).finally(() => Promise.all([from.close(), to.close()]));
  }

  say(`Stack ${plan.name} is deployed. This is what it sees from inside Lambda:`);
  const scan = await invokeStack(config, { command: 'scan' });
  print(scan, { config: config.file });
  if (scan.errors.length > 0) throw new Error('The stack cannot see everything. "lastcall doctor" says more.');
});
