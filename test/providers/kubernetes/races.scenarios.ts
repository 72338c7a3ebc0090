import { expect, test } from '@jest/globals';
import { NODE } from '../../rig/kubernetes/kubelet.ts';
import * as make from '../../rig/kubernetes/objects.ts';
import { targetIn } from '../../rig/watchdog.ts';
import { stuckJumpPod } from './jump-pods.scenarios.ts';
import { ample, beforeNextAct, rig, world } from './world.ts';

const { SKY_JUMP } = make;

async function start({ namespace }) {
  const binding = { apiVersion: 'v1', kind: 'Binding', metadata: { name: SKY_JUMP }, target: { name: NODE } };
  await rig.admin.call('POST', `/api/v1/namespaces/${namespace}/pods/${SKY_JUMP}/binding`, binding);
  await rig.kubelet.markRunning(namespace, SKY_JUMP);
}

async function recreate({ namespace, create }) {
  await rig.admin.remove('Pod', namespace, SKY_JUMP, { gracePeriodSeconds: 0 });
  await create(make.skyJumpPod(namespace, { cpu: 20 }));
}

/** Nothing of the act is done after its pods are deleted, as when the process dies there. */
function crashBetweenDeletes(provider) {
  const { act } = provider;
  provider.act = (order, deadline) => {
    provider.act = act;
    return act(order, deadline, () => Promise.reject(new Error('the process died')));
  };
}

export function raceScenarios() {
  test.each([
    ['starts', start, [SKY_JUMP], 'withdrawn'],
    ['is created anew', recreate, [SKY_JUMP], 'withdrawn'],
    ['stays as it is', async () => {}, [], 'confirmed'],
  ])('a pending pod that %s between the look and the delete', async (_, change, left, ending) => {
    // No scheduler takes it, so only the test changes it.
    const here = await world();
    await here.create(make.skyJumpService(here.namespace));
    await rig.admin.create(make.skyJumpPod(here.namespace, { spec: { schedulerName: 'absent' } }));
    beforeNextAct(here.provider, () => change(here));

    expect((await here.watchdog.sweepAfter('10m')).errors).toEqual([]);
    expect([await here.pods(), await here.services()]).toEqual([left, left]);
    expect(await here.watchdog.events(SKY_JUMP)).toEqual(['warned', 'acted', ending]);
  });

  test('the uid alone saves a pod that replaces a running, unused one', async () => {
    const here = await world();
    await here.run(make.skyJumpPod(here.namespace));
    await here.watchdog.sweep();
    beforeNextAct(here.provider, () => recreate(here));
    await here.watchdog.sweepAfter('10m');
    expect(await here.pods()).toEqual([SKY_JUMP]);
    expect(await here.watchdog.events(SKY_JUMP)).toEqual(['warned', 'acted', 'withdrawn']);
  });

  test('an unused jump pod that restarts and gains a user between the look and the delete survives', async () => {
    const { watchdog, namespace, provider, run, create, pods } = await world();
    await run(make.skyJumpPod(namespace));
    await watchdog.sweep();
    beforeNextAct(provider, async () => {
      await rig.kubelet.markRunning(namespace, SKY_JUMP, { restartCount: 1 });
      await create(make.skyPod(namespace, 'train', 'head', { labels: { 'skypilot-ssh-jump': SKY_JUMP } }));
    });
    await watchdog.sweepAfter('10m');
    expect(await pods()).toEqual([SKY_JUMP, 'train-head']);
    expect(await watchdog.events(SKY_JUMP)).toEqual(['warned', 'acted', 'withdrawn']);
  });

  test('a crash between the two deletes is finished by the next sweep', async () => {
    const { watchdog, provider, pods, services } = await stuckJumpPod();
    crashBetweenDeletes(provider);
    await watchdog.sweepAfter('10m');
    expect([await pods(), await services()]).toEqual([[], [SKY_JUMP]]);

    await watchdog.sweep();
    expect(await services()).toEqual([]);
    expect((await watchdog.events(`pod/${SKY_JUMP}`)).at(-1)).toBe('confirmed');
  });

  test('after the same crash, a relaunched pod keeps the Service that it found', async () => {
    const { watchdog, namespace, provider, run, services } = await stuckJumpPod();
    crashBetweenDeletes(provider);
    await watchdog.sweepAfter('10m');
    await run(make.skyJumpPod(namespace));

    await watchdog.sweep();
    expect(await services()).toEqual([SKY_JUMP]);
    expect(await watchdog.events(SKY_JUMP)).toContain('confirmed');
  });

  test('an orphaned Service whose pod comes back between the look and the delete survives', async () => {
    const { watchdog, namespace, provider, create, services } = await world();
    await create(make.skyJumpService(namespace));
    await watchdog.sweep();
    beforeNextAct(provider, () => create(make.skyJumpPod(namespace)));
    await watchdog.sweepAfter('10m');
    expect(await services()).toEqual([SKY_JUMP]);
  });

  test('the action stays open, and alerts, while a load balancer holds its Service', async () => {
    const finalizers = ['service.kubernetes.io/load-balancer-cleanup'];
    const { watchdog, namespace } = await stuckJumpPod({ service: { metadata: { finalizers } } });
    expect((await watchdog.sweepAfter('10m')).targets).toMatchObject([{ step: 'acting' }]);
    await watchdog.sweepAfter('2h');
    await watchdog.sweepAfter('2h');
    expect(JSON.stringify(watchdog.alerts('blocked'))).toContain(`held by ${finalizers[0]}`);
    expect((await rig.admin.get('Service', namespace, SKY_JUMP)).metadata.finalizers).toEqual(finalizers);

    await rig.admin.patch('Service', namespace, SKY_JUMP, { metadata: { finalizers: null } });
    await watchdog.sweep();
    expect((await watchdog.events(`pod/${SKY_JUMP}`)).at(-1)).toBe('confirmed');
  });

  test('a pod stuck Terminating raises an alert and keeps its finalizers', async () => {
    const finalizers = ['example.com/backup'];
    const { watchdog, namespace } = await stuckJumpPod({ pod: { metadata: { finalizers } } });
    await rig.admin.remove('Pod', namespace, SKY_JUMP);
    const stuckAlerts = () => watchdog.alerts().filter(({ cause }) => cause === 'stuck Terminating');
    await watchdog.sweep();
    expect(stuckAlerts()).toEqual([]);

    await watchdog.sweepAfter('6m');
    await watchdog.sweep();
    expect(stuckAlerts()).toMatchObject([{ targets: [{ reasons: [expect.stringContaining(finalizers[0])] }] }]);
    expect((await rig.admin.get('Pod', namespace, SKY_JUMP)).metadata.finalizers).toEqual(finalizers);
  });

  test('a delete that is forbidden names the verb, and stays open', async () => {
    const { watchdog, pods } = await stuckJumpPod({ account: await rig.account(['rbac.yaml']) });
    const reply = await watchdog.sweepAfter('10m');
    expect(reply.errors).toMatchObject([{ message: expect.stringContaining('forbidden to delete pods in namespace') }]);
    expect(targetIn(reply, SKY_JUMP).step).toBe('acting');
    expect(await pods()).toEqual([SKY_JUMP]);
  });

  test('a listing that lay in the queue is read again before it is believed', async () => {
    const here = await stuckJumpPod();
    const { clock } = here.watchdog;
    const [target] = (await here.provider.list(undefined, ample(clock))).targets;
    const look = async () =>
      (await here.provider.observe([{ target, pair: true, patience: 1 }], ample(clock))).get(target.id);
    await start(here);

    expect(await look()).toMatchObject({ kind: 'pod', state: 'unscheduled' });
    here.watchdog.advance('3m');
    expect(await look()).toMatchObject({ kind: 'none', cause: 'changed since the listing' });
  });
}
