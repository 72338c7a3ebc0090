import { print } from '../shared/cli/output.ts';
import { invokeStack } from '../shared/cli/stack.ts';
import { deployable, survey } from './stack/account.ts';
import { osls, OSLS_PACKAGE, packageStack } from './stack/osls.ts';
import { planStack } from './stack/plan.ts';
import { say, script, warn } from './stack/script.ts';

await script('deploy', async (written, folders) => {
  const config = await deployable(written);
  const plan = await planStack(config);
  plan.warnings.forEach(warn);

  const { ownTable, tableExists } = await survey(plan, config.deploy.region);
  if (ownTable !== undefined && ownTable !== plan.table) {
    warn(
      `The stack moves from table ${ownTable} to ${plan.table}. Holds, a pause and the history stay in the old one.`,
    );
  }
  const createTable = ownTable === plan.table || !tableExists;
  if (!createTable) say(`Table ${plan.table} exists outside the stack, and is used as it is.`);

  const roles = await packageStack(plan, folders, { createTable });
  await osls(['deploy', '--package', OSLS_PACKAGE], folders);
  for (const file of roles) say(`Create or update the role of ${file} in its own account.`);

  say(`Stack ${plan.name} is deployed. This is what it sees from inside Lambda:`);
  const scan = await invokeStack(config, { command: 'scan' });
  print(scan, { config: config.file });
  if (scan.errors.length > 0) throw new Error('The stack cannot see everything. "lastcall doctor" says more.');
});
