import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { Deadline } from '../../../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../../../shared/model/time.ts';
import { azure } from '../../../shared/providers/azure/definition.ts';
import { hasLocalDisk } from '../../../shared/providers/azure/machine.ts';
import { cloudContract } from '../../contracts/cloud.ts';
import { configFolder, runCli } from '../../rig/cli.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { describeWith, withCheapStore } from '../../rig/suite.ts';
import { startWatchdog, targetIn } from '../../rig/watchdog.ts';
import { realSsh } from '../ec2/scope.ts';
import { startLambdaCloud } from '../lambda-cloud/stand-in.ts';
import { ASSERTION, CLIENT, SECRET, TENANT, TOKEN } from './entra.ts';
import { refusedWith, ROOT, startAzure, SUBSCRIPTION } from './stand-in.ts';

const within = () => Deadline.after(systemClock, MINUTE);
const containing = expect.stringContaining;

test.each([
  ...[
    'nc24ads_a100_v4',
    'nd96isr_h100_v5',
    'nc6s_v3',
    'd4s_v3',
    'd4ds_v5',
    'e8-4ds_v4',
    'ds2_v2',
    'f8s_v2',
    'b2s',
    'l8s_v3',
    'x1',
  ].map((size) => [size, true]),
  ...['d4s_v5', 'd4as_v6', 'e8-4s_v4', 'b2als_v2', 'f8as_v6', 'dc4as_v5'].map((size) => [size, false]),
])('standard_%s may have a local disk: %s', (size, has) => expect(hasLocalDisk(`standard_${size}`)).toBe(has));

describeWith(
  'sshd',
  'namespaces',
  'azure-sdk',
  'openssl',
)('Azure', () => {
  const site = cloudContract(startAzure);

  describe('in particular', () => {
    let cloud, watchdog, provider, environment;
    beforeEach(() => {
      ({ cloud } = site);
      cloud.reset();
      cloud.clear();
      environment = { ...process.env };
    });
    afterEach(async () => {
      await watchdog?.stop();
      watchdog = cloud.entra.onSilence = undefined;
      for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
      Object.assign(process.env, environment);
    });

    const add = (name, more) => cloud.add({ name, address: site.quiet.host, ...more });
    async function open(block = {}, scope = {}, top = {}) {
      await watchdog?.stop();
      watchdog = await startWatchdog(
        { ...site.config({ ...cloud.block({}, block), ...scope }), ...top },
        withCheapStore(),
      );
      [{ provider }] = await watchdog.installation().scopes();
    }
    async function listing(cursor) {
      const page = await provider.list(cursor, within());
      const rest = page.cursor ? await listing(page.cursor) : { targets: [], errors: [] };
      return { targets: [...page.targets, ...rest.targets], errors: [...page.errors, ...rest.errors] };
    }
    /** By name. */
    async function listed(...scope) {
      await open(...scope);
      const { targets, errors } = await listing();
      expect(errors).toEqual([]);
      return Object.fromEntries(targets.map((target) => [target.name, target]));
    }
    const errorsOf = async (...scope) => (await open(...scope), (await listing()).errors);
    function order(target, action = 'stop') {
      const open = { id: 'order', members: [{ target, action }], startedAt: Date.now() };
      const save = async (progress) => void (open.progress = progress);
      return {
        async act() {
          const outcome = (await provider.act(open, within(), save)).get(target.id);
          open.members[0].called = outcome.state === 'called';
          return outcome;
        },
        confirm: async (deadline = within()) => (await provider.confirm(open, deadline)).get(target.id).state,
        standing: async () => (await provider.confirm(open, within())).get(target.id),
      };
    }
    const lock = (scope, level) => ({
      id: `${scope}/providers/Microsoft.Authorization/locks/mine`,
      name: 'mine',
      properties: { level },
    });

    test('filters ignore the case of names, groups and sizes, but not of values', async () => {
      const gpu = { size: 'Standard_NC6s_v3', tags: { TEAM: 'ml' } };
      add('wanted', gpu);
      add('capitals', { ...gpu, tags: { team: 'ML' } });
      add('elsewhere', { ...gpu, group: 'Web' });
      add('small', { tags: gpu.tags });
      add('off', { ...gpu, power: 'deallocated' });
      const targets = await listed({ tags: { Team: 'm?' }, resourceGroups: 'LA*', instanceTypes: 'NC*' });
      expect(Object.keys(targets)).toEqual(['wanted']);
      expect(targets.wanted).toMatchObject({ id: `azure:${SUBSCRIPTION}:lab/wanted`, place: `${SUBSCRIPTION} eastus` });
      expect(targets.wanted.holdCommand).toContain(
        `${ROOT}/resourceGroups/lab/providers/Microsoft.Compute/virtualMachines/wanted`,
      );
    });

    test("a key's path may name a tag in any case, and no other tag is kept", async () => {
      add('gpu', { tags: { KEYNAME: 'ana', password: 'hunter2' } });
      const { gpu } = await listed({}, { ssh: { identityFile: '/keys/{KeyName}' } });
      expect(gpu.detail.tags).toEqual({ KeyName: 'ana' });
    });

    test('a listing makes no call for a single machine, and one sign-in', async () => {
      for (let n = 0; n < 6; n++) add(`gpu-${n}`, { address: `192.0.2.${n}`, privateAddress: `10.0.0.${n}` });
      const targets = await listed();
      expect(cloud.callsTo('machine', 'card', 'publicIp', 'disk')).toEqual([]);
      expect(cloud.callsTo('cards').filter(({ query }) => !query.$skiptoken)).toHaveLength(1);
      expect(cloud.entra.requests).toHaveLength(1);
      expect(targets['gpu-5'].detail.address).toBe('192.0.2.5');
      expect((await listed({ address: 'private' }))['gpu-5'].detail.address).toBe('10.0.0.5');
    });

    test('a missing power state is asked for again, and is never taken for an end', async () => {
      add('off', { power: 'deallocated' });
      cloud.machine('off').unlistedPower = true;
      add('unsure', { power: null });
      const { unsure, ...others } = await listed();
      expect(others).toEqual({});
      const { act, confirm } = order(unsure);
      expect([await confirm(), (await act()).state, cloud.operations]).toEqual(['cannot-tell', 'failed', []]);
    });

    test('machines that have shut themselves down are deallocated, however many they are, with no hook', async () => {
      const names = [add('one'), add('two')];
      await open({}, { beforeStop: { command: 'true' } });
      await watchdog.sweep();
      for (const name of names) cloud.machine(name).power = 'stopped';
      expect(targetIn(await watchdog.sweepAfter('10m'), 'one')).toMatchObject({ verdict: 'hung' });
      await watchdog.sweepAfter('20m');
      expect(targetIn(await watchdog.sweepAfter('15m'), 'one').step).toBe('acting');
      expect(cloud.callsTo('deallocate')).toHaveLength(2);
      cloud.finish();
      expect(targetIn(await watchdog.sweepAfter('1m'), 'one').step).toBe('confirmed');
    });

    test('a life ends with a deallocation, and not with an edit or a call that failed', async () => {
      add('gpu');
      const { gpu } = await listed();
      const failing = order(gpu);
      await failing.act();
      cloud.fail('no luck');
      expect([(await listed()).gpu.life, await failing.confirm()]).toEqual([gpu.life, 'running']);
      const { act, confirm } = order(gpu);
      await act();
      cloud.finish();
      await provider.start([gpu], within());
      cloud.finish();
      expect((await listed()).gpu.life).not.toBe(gpu.life);
      expect([await confirm(), (await act()).state]).toEqual(['ended', 'withdrawn']);
    });

    test('one that is switched on again is spared, though its disk shows no start', async () => {
      add('gpu', { power: 'stopped' });
      const { gpu: off } = await listed();
      expect([...(await provider.start([off], within())).values()]).toEqual([{ state: 'started' }]);
      cloud.finish();
      const { gpu: on } = await listed();
      expect([on.startedAt, on.life === off.life]).toEqual([off.startedAt, false]);
      expect((await order(off).act()).state).toBe('withdrawn');
      cloud.machine('gpu').power = 'starting';
      expect((await order(on).act()).state).toBe('withdrawn');
      cloud.machine('gpu').power = 'stopped';
      expect([(await order(on).act()).state, cloud.callsTo('deallocate').length]).toEqual(['called', 1]);
    });

    test('a start that finds no capacity says so', async () => {
      add('gpu');
      const { gpu } = await listed();
      cloud.machine('gpu').power = 'deallocated';
      cloud.isFull = true;
      const [outcome] = (await provider.start([gpu], within())).values();
      expect(outcome).toEqual({ state: 'failed', message: containing('no capacity') });
    });

    test('an endpoint with only the main calls still has its idle machine ended, and the log says what is missing', async () => {
      add('gpu');
      add('new', { properties: { timeCreated: new Date().toISOString() } });
      const main = /^(machines?|card|publicIp|deallocate|operation)$/;
      cloud.intercept(({ name }) => (main.test(name) ? undefined : refusedWith(404, 'NoSuchPage')));
      // When it was made says nothing of how long it has run.
      expect(await listed()).toMatchObject({ gpu: { startedAt: undefined }, new: { startedAt: expect.any(Number) } });
      const findings = (await provider.diagnose(within())).filter(({ state }) => state !== 'ok');
      expect(new Set(findings.map(({ state, fix }) => `${state}: ${fix}`))).toEqual(
        new Set(['warning: Check that azure.endpoint is right, and passes that call on.']),
      );
      cloud.machine('new').power = 'deallocated';
      const replies = [await watchdog.sweep(), await watchdog.sweepAfter('1h'), await watchdog.sweepAfter('15m')];
      cloud.finish();
      replies.push(await watchdog.sweepAfter('1m'));
      expect([targetIn(replies[3], 'gpu').step, replies.flatMap(({ errors }) => errors)]).toEqual(['confirmed', []]);
      cloud.clear();
      expect((await watchdog.sweep()).errors).toEqual([]);
      for (const what of ['disks', 'locks', 'scale sets', 'permissions'])
        expect(JSON.stringify(watchdog.logs)).toContain(`reading ${what} was answered with HTTP 404`);
    });

    test('addresses that may not be read fail the scope that needs them, and hide no machine', async () => {
      add('gpu');
      cloud.refuse(403, /publicIp/);
      expect((await listed({ address: 'private' })).gpu.abilities.stop).toEqual({ action: 'stop' });
      expect(await errorsOf()).toEqual([expect.stringMatching(/reading public addresses.*Give lastcall a role/)]);
      cloud.refuse(403, /card/);
      expect(await listing()).toMatchObject({
        errors: [containing('reading network interfaces')],
        targets: [{ abilities: { stop: { block: { message: containing('routed through it') } } } }],
      });
    });

    test('a call with only a Location is followed there', async () => {
      cloud.givesOnlyLocation = true;
      add('gpu');
      const { act, confirm, standing } = order((await listed()).gpu);
      await act();
      expect(await confirm()).toBe('underway');
      cloud.fail('the host was unwell');
      expect(await standing()).toEqual({ state: 'running', failure: containing('the host was unwell') });
    });

    test('a delete is confirmed once the machine is gone, and says what bills on', async () => {
      add('gpu', { dataDisks: [{ name: 'data' }] });
      const { gpu } = await listed();
      expect(gpu.stillBills).toEqual([
        'disk gpu-os (unless it is terminated)',
        'disk data (even if it is terminated)',
        'public IP address gpu-ip',
      ]);
      const { act, confirm } = order(gpu, 'terminate');
      await act();
      // Its disk is let go first.
      cloud.machine('gpu').model.properties.provisioningState = 'Deleting';
      cloud.machine('gpu').disks[0].properties.LastOwnershipUpdateTime = new Date().toISOString();
      expect([await confirm(), (await act()).state]).toEqual(['underway', 'called']);
      cloud.finish();
      const later = Deadline.after({ ...systemClock, now: () => Date.now() + 2 * MINUTE }, MINUTE);
      expect([await confirm(), await confirm(later), cloud.operations.length]).toEqual(['cannot-tell', 'ended', 1]);
    });

    test('a subscription that has gone is not a machine that has', async () => {
      add('gpu');
      const { gpu } = await listed();
      cloud.intercept(() => refusedWith(404, 'SubscriptionNotFound'));
      expect((await provider.reread([gpu], within())).get(gpu.id).message).toContain('azure.subscriptions');
    });

    test('what each action would do, and what blocks it', async () => {
      add('plain');
      add('gpu', { size: 'Standard_NC24ads_A100_v4' });
      add('ephemeral', { osDisk: { diffDiskSettings: { option: 'Local' } } });
      add('router', { forwards: true });
      add('flexible', { managed: true });
      add('uniform_0', { scaleSet: 'uniform' });
      add('aks_0', { scaleSet: 'aks', tags: { 'aks-managed-poolName': 'gpus' } });
      add('spark', { tags: { Vendor: 'Databricks', ClusterName: 'etl' } });
      add('owned', { managedBy: `${ROOT}/resourceGroups/a/providers/Microsoft.Solutions/applications/app` });
      const targets = await listed();
      const both = (code, words) => ({
        stop: { block: { code, message: containing(words) } },
        terminate: { block: { code, message: containing(words) } },
      });
      const terminate = { action: 'terminate' };
      expect(Object.fromEntries(Object.values(targets).map(({ name, abilities }) => [name, abilities]))).toEqual({
        plain: { stop: { action: 'stop' }, terminate },
        gpu: { stop: { action: 'stop', wipesLocalDisks: true }, terminate },
        ephemeral: { stop: { block: { code: 'cannot-stop', message: containing('ephemeral') } }, terminate },
        router: both('in-use', 'IP forwarding'),
        flexible: both('controller', 'the scale set flexible'),
        uniform_0: both('controller', 'the scale set uniform'),
        aks_0: both('controller', 'the AKS node pool gpus'),
        spark: both('controller', 'the Databricks cluster etl'),
        owned: both('controller', 'the resource app'),
      });
      const { id, life, detail } = targets.aks_0;
      expect(detail.address).toBe(site.quiet.host);
      expect((await provider.reread([targets.aks_0], within())).get(id)).toMatchObject({ target: { id, life } });
    });

    test.each([
      ['ReadOnly', '/resourceGroups/Lab', ['termination-protection', 'termination-protection']],
      ['CanNotDelete', '', [undefined, 'termination-protection']],
      ['ReadOnly', '/resourceGroups/La', [undefined, undefined]],
    ])('a %s lock on "%s"', async (level, scope, codes) => {
      add('gpu');
      const { gpu } = await listed();
      cloud.locks = [lock(ROOT + scope, level)];
      const { stop, terminate } = (await provider.readProtection(gpu, within())).abilities;
      expect([stop.block?.code, terminate.block?.code]).toEqual(codes);
    });

    test('a lock that may not be read blocks when Azure refuses the call', async () => {
      add('gpu');
      const { gpu } = await listed();
      cloud.refuse(403, /locks/);
      expect((await provider.readProtection(gpu, within())).abilities.stop).toEqual({ action: 'stop' });
      cloud.locks = [lock(ROOT, 'ReadOnly')];
      expect(await order(gpu).act()).toMatchObject({ state: 'blocked', block: { code: 'termination-protection' } });
    });

    test('owners and clusters under SkyPilot, Ray and dstack', async () => {
      const sky = { 'skypilot-cluster-name': 'train-1a2b', 'ray-cluster-name': 'train-1a2b', 'skypilot-user': 'ana' };
      add('train-1a2b-9f3c-0', { tags: { ...sky, 'skypilot-head-node': '1' } });
      add('ray-head', { tags: { 'ray-cluster-name': 'tune', 'ray-node-type': 'head', Owner: 'bo' } });
      add('dstack-main-pool-0-x1y2z3w4', {
        tags: { owner: 'dstack', dstack_project: 'main', dstack_name: 'pool-0', dstack_user: 'cy' },
      });
      add('dstack-main-door-x1y2z3w4', { tags: { owner: 'dstack', dstack_project: 'main', dstack_name: 'door' } });
      expect(Object.values(await listed())).toMatchObject([
        {
          orchestrator: 'SkyPilot',
          owner: 'ana',
          label: 'train',
          group: { name: 'train-1a2b' },
          detail: { head: true },
        },
        { orchestrator: 'Ray', owner: 'bo', group: { name: 'tune' } },
        { orchestrator: 'dstack', owner: 'cy', fleet: { command: 'dstack fleet delete pool --project main' } },
      ]);
    });

    describe('a look', () => {
      /** Whatever the address, `run` decides what is dialled. */
      async function lookWith(block, top, run) {
        const { gpu } = await listed(block, {}, top);
        const [{ settings: scope, block: config }] = watchdog.installation().config.scopes;
        const own = await azure.open(config, { scope, ssh: { run } });
        return (await own.observe([{ target: gpu, pair: false, patience: 1 }], within())).get(gpu.id);
      }

      test.each([
        [
          { availabilityState: 'Unavailable', reasonType: 'Unplanned', summary: 'The host failed.' },
          containing('The host failed.'),
        ],
        [{ availabilityState: 'Unavailable', reasonType: 'Customer Initiated' }, undefined],
        [{ availabilityState: 'Unknown' }, undefined],
      ])("with no answer, as the machine's own user, and health %j", async (health, witness) => {
        add('gpu');
        cloud.health = health;
        const users = [];
        const silent = async ({ user }) => (
          users.push(user),
          { stdout: '', stderr: '', failure: { kind: 'silent', message: 'no answer' } }
        );
        const seen = await lookWith({}, { ssh: { agent: true } }, silent);
        expect([users, seen.failure.kind, seen.witness]).toEqual([['azureuser'], 'silent', witness]);
      });

      test.each([
        ['3D2C1B0A-5F4E-7B6A-8C9D-0E1F2A3B4C5D', undefined],
        ['99999999-9999-9999-9999-999999999999', 'another instance answered'],
      ])('at a private address where %s answers', async (id, cause) => {
        add('gpu');
        const files = {
          'sys/class/dmi/id/chassis_asset_tag': '7783-7084-3265-9085-8269-3286-77',
          'run/cloud-init/.instance-id': id,
        };
        for (const [path, content] of Object.entries(files)) {
          mkdirSync(join(site.quiet.folder, path, '..'), { recursive: true });
          writeFileSync(join(site.quiet.folder, path), `${content}\n`);
        }
        const real = realSsh();
        const seen = await lookWith({ address: 'private' }, {}, (route, ...rest) =>
          real.run({ ...route, host: site.quiet.host }, ...rest),
        );
        expect([seen.cause, seen.samples?.length]).toEqual([cause, cause ? undefined : 1]);
      });
    });

    test('prices: on demand, spot, Windows, a dedicated host, and stopped', async () => {
      const rate = (retailPrice, more) => ({
        retailPrice,
        type: 'Consumption',
        armRegionName: 'eastus',
        skuName: '',
        meterName: '',
        effectiveStartDate: '2020-01-01T00:00:00Z',
        ...more,
      });
      const d4 = (retailPrice, skuName, suffix = '', more) =>
        rate(retailPrice, {
          serviceName: 'Virtual Machines',
          armSkuName: 'Standard_D4s_v5',
          skuName,
          productName: `Virtual Machines Dsv5 Series${suffix}`,
          ...more,
        });
      cloud.rates = [
        d4(0.04, 'D4s v5 Low Priority'),
        d4(0.3, 'D4s v5', ' Cloud Services'),
        d4(0.376, 'D4s v5', ' Windows'),
        d4(999, 'D4s v5', '', { type: 'Reservation' }),
        d4(0.03, 'D4s v5 Spot'),
        d4(0.05, 'D4s v5 Spot', '', { effectiveStartDate: '2021-01-01T00:00:00Z' }),
        d4(0.07, 'D4s v5 Spot', '', { effectiveStartDate: '2999-01-01T00:00:00Z' }),
        d4(0.192, 'D4s v5'),
        rate(1, { meterName: 'P10 LRS Disk', productName: 'Premium Page Blob' }),
        rate(19.71, { meterName: 'P10 LRS Disk', productName: 'Premium SSD Managed Disks' }),
        rate(1.54, { meterName: 'S4 LRS Disk', productName: 'Standard HDD Managed Disks' }),
        rate(0.005, { meterName: 'Standard IPv4 Static Public IP', productName: 'IP Addresses' }),
      ];
      add('plain', { dataDisks: [{ name: 'small', sku: 'Standard_LRS', diskSizeGB: 8 }] });
      add('spot', { properties: { priority: 'Spot' }, dataDisks: [{ name: 'fast', sku: 'UltraSSD_LRS' }] });
      add('windows', { osDisk: { osType: 'Windows' } });
      add('hosted', { properties: { host: { id: 'host' } } });
      const { plain, spot, windows, hosted } = await listed();
      expect(await Promise.all([plain, spot, windows].map((target) => provider.price(target, within())))).toMatchObject(
        [{ hourly: 0.192 }, { hourly: 0.05, fluctuates: true }, { hourly: 0.376 }],
      );
      expect(new Set([plain, spot, windows].map(provider.priceKey)).size).toBe(3);
      expect([provider.priceKey(hosted), hosted.paidAnyway]).toEqual([undefined, true]);
      expect((await provider.stoppedPrice(plain, within())).hourly).toBeCloseTo((19.71 + 1.54) / 730 + 0.005, 6);
      expect(await provider.stoppedPrice(spot, within())).toBeUndefined();
    });

    test('an empty list is an empty fleet only to a role that may read machines', async () => {
      expect(await errorsOf()).toEqual([]);
      cloud.roles = [{ actions: ['Microsoft.Storage/*'], notActions: [] }];
      expect(await errorsOf()).toEqual([
        containing('No role allows Microsoft.Compute/virtualMachines/read. Give lastcall a role'),
      ]);
    });

    test.each([
      [/machines/, refusedWith(409, 'MissingSubscriptionRegistration'), 'az provider register'],
      [/machines/, refusedWith(401, 'InvalidAuthenticationTokenTenant'), 'for its tenant'],
      [/cards/, refusedWith(400, 'BadRequest'), 'some machines could not be read'],
      [/scaleSets/, refusedWith(403, 'AuthorizationFailed'), 'scale sets could not be read'],
    ])('a refusal of %s fails the scope with the fix', async (names, refusal, words) => {
      add('gpu');
      cloud.intercept(({ name }) => (names.test(name) ? refusal : undefined));
      expect(await errorsOf()).toEqual([containing(words)]);
    });

    test('doctor names each action that the role lacks, and changes nothing', async () => {
      add('gpu');
      cloud.roles = [
        { actions: ['*/read', 'microsoft.compute/virtualMachines/*'], notActions: ['*/start/action', '*/locks/*'] },
      ];
      await open();
      const findings = await provider.diagnose(within());
      expect(findings[0].message).toBe(`the application ${CLIENT} in tenant ${TENANT}`);
      expect(findings.filter(({ state }) => state !== 'ok').map(({ check }) => check.split(' ')[0])).toEqual([
        'Microsoft.Authorization/locks/read',
        'Microsoft.Compute/virtualMachines/start/action',
      ]);
      expect(cloud.operations).toEqual([]);
    });

    describe('signing in', () => {
      const application = { tenantId: TENANT, clientId: CLIENT };

      test('an expired secret is tried once, and named by neither the error nor the log', async () => {
        add('gpu');
        await open({ ...application, clientSecret: 'an~old~secret' });
        const reply = await watchdog.sweep();
        expect(reply.errors).toMatchObject([{ message: expect.stringMatching(/AADSTS7000222.*azure\.clientSecret/) }]);
        await listing();
        expect(cloud.entra.requests).toHaveLength(1);
        expect(JSON.stringify([reply, watchdog.logs])).not.toContain('an~old');
        expect(await errorsOf({ ...application, clientSecret: SECRET })).toEqual([]);
      });

      test('a token service that says nothing is hung up on at the deadline', async () => {
        await open();
        const reached = new Promise((resolve) => (cloud.entra.onSilence = resolve));
        const timers = [];
        const clock = { ...systemClock, after: (_delay, callback) => (timers.push(callback), () => {}) };
        const page = provider.list(undefined, Deadline.after(clock, MINUTE));
        const closed = new Promise((resolve) => void reached.then((socket) => socket.on('close', resolve)));
        await reached;
        for (const timer of timers) timer();
        expect((await page).errors).toEqual([containing('did not finish')]);
        await closed;
      });

      test('the built CLI signs in with the library that it bundles, and shows Lambda Cloud in the same table', async () => {
        const lambda = await startLambdaCloud();
        add('on-azure');
        lambda.add({ name: 'on-lambda', address: site.quiet.host });
        const cwd = configFolder(site.config(cloud.block({}), lambda.block({})));
        const { status, stdout } = await runCli(['scan'], { cwd }).finally(lambda.stop);
        expect([status, stdout]).toEqual([
          0,
          expect.stringMatching(/^(?=.*on-azure[^\n]* idle)(?=.*on-lambda[^\n]* idle)/s),
        ]);
      });

      test('a token file, as Kubernetes mounts one', async () => {
        delete process.env.AZURE_CLIENT_SECRET;
        process.env.AZURE_FEDERATED_TOKEN_FILE = join(scratchFolder({ token: ASSERTION }), 'token');
        expect(await errorsOf()).toEqual([]);
        expect(cloud.entra.requests).toMatchObject([{ client_assertion: ASSERTION }]);
      });

      test("an app's managed identity, at the address that its variables give", async () => {
        delete process.env.AZURE_CLIENT_SECRET;
        const grant = JSON.stringify({ access_token: TOKEN, expires_on: 2 ** 32 });
        const host = createServer(({ headers }, response) =>
          response.writeHead(headers['x-identity-header'] === 'proof' ? 200 : 401, { connection: 'close' }).end(grant),
        );
        await once(host.listen(0, '127.0.0.1').unref(), 'listening');
        Object.assign(process.env, {
          IDENTITY_ENDPOINT: `http://127.0.0.1:${host.address().port}/msi/token`,
          IDENTITY_HEADER: 'proof',
        });
        expect(await errorsOf()).toEqual([]);
        host.close();
      });

      test('with no variables it asks az, for the subscription', async () => {
        delete process.env.AZURE_CLIENT_SECRET;
        const grant = JSON.stringify({ accessToken: TOKEN, expires_on: 2 ** 32 });
        const bin = scratchFolder({ az: `#!/bin/sh\necho "$@" >"$0.args"\necho '${grant}'\n` });
        chmodSync(join(bin, 'az'), 0o755);
        process.env.PATH = bin;
        expect(await errorsOf(application)).toEqual([]);
        expect(readFileSync(join(bin, 'az.args'), 'utf8')).toContain(`--subscription ${SUBSCRIPTION}`);
        process.env.PATH = scratchFolder();
        expect(await errorsOf()).toEqual([expect.stringMatching(/could not be found.*Run "az login"/)]);
        expect(cloud.entra.requests).toEqual([]);
      });

      test('on AWS Lambda it shows a token from STS, which a stand-in gives', async () => {
        const asked = [];
        const sts = createServer(async (request, response) => {
          asked.push(Object.fromEntries(new URLSearchParams(await text(request))));
          const result = `<GetWebIdentityTokenResult><WebIdentityToken>${ASSERTION}</WebIdentityToken></GetWebIdentityTokenResult>`;
          const refusal =
            '<ErrorResponse><Error><Code>OutboundWebIdentityFederationDisabledException</Code><Message>It is off</Message></Error></ErrorResponse>';
          response.writeHead(asked.length > 1 ? 403 : 200, { connection: 'close' });
          response.end(
            asked.length > 1 ? refusal : `<GetWebIdentityTokenResponse>${result}</GetWebIdentityTokenResponse>`,
          );
        });
        await once(sts.listen(0, '127.0.0.1').unref(), 'listening');
        Object.assign(process.env, {
          AWS_LAMBDA_FUNCTION_NAME: 'sweep',
          AWS_ENDPOINT_URL_STS: `http://127.0.0.1:${sts.address().port}`,
        });
        expect(await errorsOf(application)).toEqual([]);
        expect(asked).toMatchObject([{ 'Audience.member.1': 'api://AzureADTokenExchange', SigningAlgorithm: 'RS256' }]);
        expect(cloud.entra.requests).toMatchObject([
          { client_assertion: ASSERTION, scope: containing('https://management.azure.com/.default') },
        ]);
        expect(await errorsOf(application)).toEqual([
          expect.stringMatching(/It is off.*enable-outbound-web-identity-federation/),
        ]);
        sts.close();
      });
    });
  });
});
