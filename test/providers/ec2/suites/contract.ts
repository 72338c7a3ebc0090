import { providerContract } from '../../../contracts/provider.ts';
import { startMachines } from '../../../rig/machines.ts';
import { awsError, noAnswer } from '../../../rig/moto.ts';
import { ec2Reply, inState } from '../replies.ts';

export const contract = (moto) =>
  providerContract(async () => {
    await moto.reset();
    const [machine] = await startMachines([{ host: '127.1.0.21' }]);
    const other = await moto.launch({ tags: { job: 'a' }, type: 't3.micro' });
    const idle = await moto.launch({ tags: { job: 'a' }, address: machine.host });
    const kept = await moto.launch({ tags: { job: 'a', 'lastcall:protect': 'true' } });

    // The first page ends after the first instance.
    const [{ ReservationId }] = (await moto.ec2('DescribeInstances', { InstanceIds: [other.id] })).Reservations;
    moto.intercept(
      ({ params }) => params['Filter.2.Name'] === 'tag:job' && !params.NextToken,
      ec2Reply(`<reservationSet/><nextToken>${ReservationId}</nextToken>`),
    );
    // moto stops an instance at once.
    let finish;
    moto.intercept('StopInstances', (_call, pass) => {
      finish = moto.intercept('DescribeInstances', inState(idle, 'stopping'));
      return pass();
    });

    const regions = ['us-east-1'];
    return {
      config: {
        ssh: { user: machine.user, port: machine.port, identityFile: machine.identityFile, timeout: '40s' },
        scopes: [
          { name: 'gpu', groupBy: 'job', ec2: { regions, tags: { job: 'a' }, instanceTypes: 'g*' } },
          { name: 'rest', ec2: { regions } },
        ],
      },
      idle: idle.id,
      kept: kept.id,
      listed: [idle.id, kept.id],
      group: [idle.id, kept.id, other.id],
      refuse: () => moto.intercept(() => true, awsError('UnauthorizedOperation', 'No.', 403)),
      silence() {
        const lift = moto.intercept(() => true, noAnswer);
        machine.freeze();
        return () => (lift(), machine.thaw());
      },
      finish: () => finish(),
      stop: () => machine.stop(),
    };
  });
