import { expect, test } from '@jest/globals';
import { awsError, rewrite } from '../../../rig/moto.ts';
import { ec2Reply, ONE_TIME_SPOT, withFields } from '../replies.ts';
import { openScope } from '../scope.ts';

/** moto has no price list. */
export const priceList =
  (...rates) =>
  () => {
    const product = (USD) => ({
      terms: { OnDemand: { a: { priceDimensions: { b: { unit: 'Hrs', pricePerUnit: { USD } } } } } },
    });
    return { body: JSON.stringify({ PriceList: rates.map((rate) => JSON.stringify(product(rate))) }) };
  };

export function money(moto) {
  async function priceOf(instance) {
    const { provider, targetOf, within } = await openScope({ ec2: { regions: instance.region } });
    const target = await targetOf(instance);
    return { key: provider.priceKey(target), price: await provider.price(target, within()) };
  }

  test("an on-demand price comes from the price list, for the instance's region, type and platform", async () => {
    const instance = await moto.launch({ region: 'eu-west-1' });
    moto.intercept('GetProducts', priceList('0.0000000000', '0.4690000000'));
    const linux = await priceOf(instance);
    expect(linux.price).toEqual({ hourly: 0.469, source: 'AWS on-demand price list' });
    moto.intercept(
      'DescribeInstances',
      withFields(instance, '<platformDetails>Red Hat Enterprise Linux</platformDetails>'),
    );
    expect((await priceOf(instance)).key).not.toBe(linux.key);

    const asked = moto.callsTo('GetProducts').map(({ region, params }) => ({
      region,
      ...Object.fromEntries(params.Filters.map(({ Field, Value }) => [Field, Value])),
    }));
    const shared = {
      region: 'us-east-1',
      regionCode: 'eu-west-1',
      instanceType: 'g5g.xlarge',
      tenancy: 'Shared',
      capacitystatus: 'Used',
    };
    expect(asked).toMatchObject([
      { ...shared, operatingSystem: 'Linux' },
      { ...shared, operatingSystem: 'RHEL' },
    ]);
  });

  test('no price, a price of zero and two prices are all unknown, and a failed lookup is an error', async () => {
    const instance = await moto.launch();
    for (const rates of [[], ['0.00'], ['1.00', '2.00']]) {
      moto.intercept('GetProducts', priceList(...rates));
      expect((await priceOf(instance)).price).toBeUndefined();
    }
    moto.intercept('GetProducts', awsError('AccessDeniedException', 'Not allowed.'));
    await expect(priceOf(instance)).rejects.toThrow('Not allowed.');
  });

  test('spot costs the latest price of its zone', async () => {
    const instance = await moto.launch({ input: ONE_TIME_SPOT });
    const at = (day, price) =>
      `<item><spotPrice>${price}</spotPrice><timestamp>2026-01-0${day}T00:00:00Z</timestamp></item>`;
    const history = (...items) => ec2Reply(`<spotPriceHistorySet>${items.join('')}</spotPriceHistorySet>`);
    moto.intercept('DescribeSpotPriceHistory', history(at(1, '0.3'), at(3, '0.2'), at(2, '0.1')));
    const { key, price } = await priceOf(instance);
    expect(price).toEqual({ hourly: 0.2, source: 'current spot price', fluctuates: true });
    expect(key).toContain(`spot:${moto.callsTo('DescribeSpotPriceHistory')[0].params.AvailabilityZone}:`);
    moto.intercept('DescribeSpotPriceHistory', history());
    expect((await priceOf(instance)).price).toBeUndefined();
  });

  test('an instance in a Capacity Block has no price of its own', async () => {
    const instance = await moto.launch();
    moto.intercept('DescribeInstances', withFields(instance, '<instanceLifecycle>capacity-block</instanceLifecycle>'));
    expect(await priceOf(instance)).toEqual({ key: undefined, price: undefined });
  });

  test('volumes, Elastic IPs and reserved capacity go on billing; a lent address does not', async () => {
    const volume = (DeviceName, DeleteOnTermination) => ({ DeviceName, Ebs: { VolumeSize: 8, DeleteOnTermination } });
    const instance = await moto.launch({
      input: { BlockDeviceMappings: [volume('/dev/sda1', true), volume('/dev/sdb', false)] },
    });
    const scope = await openScope();
    const addressOwnedBy = (owner) => {
      const association = `<association><publicIp>192.0.2.1</publicIp><ipOwnerId>${owner}</ipOwnerId></association>`;
      return moto.intercept(
        'DescribeInstances',
        rewrite((xml) => xml.replace('<association/>', association)),
      );
    };
    const volumes = ['unless', 'even if'].map((word) =>
      expect.stringMatching(`^EBS volume vol-\\w+ \\(${word} it is terminated`),
    );

    const lift = addressOwnedBy('amazon');
    expect((await scope.targetOf(instance)).stillBills).toEqual(volumes);
    lift();
    addressOwnedBy('123456789012');
    moto.intercept('DescribeInstances', withFields(instance, '<capacityReservationId>cr-1</capacityReservationId>'));
    expect((await scope.targetOf(instance)).stillBills).toEqual([
      ...volumes,
      'Elastic IP 192.0.2.1',
      'capacity reservation cr-1, at the full rate',
    ]);
    expect((await scope.targetOf(instance)).paidAnyway).toBe(true);
  });

  test('a stopped instance costs its volumes and Elastic IPs, or an unknown amount if one has no price', async () => {
    const instance = await moto.launch();
    const { provider, targetOf, within } = await openScope();
    const target = await targetOf(instance);
    const rates = {
      'EBS:VolumeUsage.gp3': 0.08,
      'EBS:VolumeP-IOPS.gp3': 0.005,
      'EBS:VolumeP-Throughput.gp3': 40.96,
      'EBS:VolumeUsage.io2': 0.125,
      'EBS:VolumeP-IOPS.io2': 0.065,
      'EBS:VolumeP-IOPS.io2.tier2': 0.0455,
      'EBS:VolumeUsage.gp2': 0.1,
      'PublicIPv4:IdleAddress': 0.005,
    };
    const PriceList = Object.entries(rates).map(([usage, USD]) =>
      JSON.stringify({
        product: { attributes: { usagetype: `USE1-${usage}` } },
        terms: { OnDemand: { a: { priceDimensions: { b: { unit: 'any', pricePerUnit: { USD } } } } } },
      }),
    );
    moto.intercept('GetProducts', () => ({ body: JSON.stringify({ PriceList }) }));
    const monthly = async () => (await provider.stoppedPrice(target, within()))?.hourly * 730;
    await moto.launch();
    expect(await monthly()).toBeCloseTo(8 * 0.1);

    const withVolumes = (...volumes) => {
      const items = volumes.map(
        ([type, size, iops, throughput = 0]) =>
          `<item><volumeType>${type}</volumeType><size>${size}</size><iops>${iops}</iops><throughput>${throughput}</throughput></item>`,
      );
      moto.intercept('DescribeVolumes', ec2Reply(`<volumeSet>${items.join('')}</volumeSet>`));
    };
    const association = '<association><publicIp>192.0.2.1</publicIp><ipOwnerId>123456789012</ipOwnerId></association>';
    moto.intercept(
      'DescribeInstances',
      rewrite((xml) => xml.replace('<association/>', association)),
    );
    withVolumes(['gp3', 1000, 4000, 250], ['io2', 100, 40_000]);
    expect(await monthly()).toBeCloseTo(80 + 5 + 5 + (12.5 + 2080 + 364) + 3.65);
    withVolumes(['gp3', 1000, 3000, 125], ['sc1', 500, 0]);
    expect(await provider.stoppedPrice(target, within())).toBeUndefined();
  });
}
