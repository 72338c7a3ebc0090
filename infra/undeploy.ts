import { invokeStack } from '../shared/cli/stack.ts';
import { messageOf } from '../shared/model/errors.ts';
import { printable } from '../shared/model/text.ts';
import { deployable, survey } from './stack/account.ts';
import { derive } from './stack/derived.ts';
import { osls, prepareService } from './stack/osls.ts';
import { planStack } from './stack/plan.ts';
import { say, script, warn } from './stack/script.ts';

await script('undeploy', async (written, folders) => {
  const config = await deployable(written);
  // Without its scopes' laptop checks, so that a config which can no longer be deployed still removes its stack.
  const plan = await planStack({ ...config, scopes: [], alerts: {} });
  if (!(await survey(plan, config.deploy.region)).exists) {
    throw new Error(
      `There is no stack ${plan.name} in ${config.deploy.region ?? ''}. Check AWS_PROFILE and deploy.region.`,
    );
  }
  // A broken stack must still be removable.
  const status = await invokeStack(config, { command: 'status' }).catch((error: unknown) => {
    warn(`The stack could not say whether an action is still open: ${messageOf(error)}`);
  });
  for (const { name } of status?.targets.filter(({ step }) => step === 'acting') ?? []) {
    warn(`The end of ${printable(name)} is not confirmed, and nothing will follow it up. Check that it has ended.`);
  }
  await prepareService(derive(plan), folders);
  await osls(['remove'], folders);
  say(`Stack ${plan.name} is removed. Table ${plan.table} is kept, and the next deployment uses it again.`);
});
