import { DescribeInstanceInformationCommand, SSMClient } from '@aws-sdk/client-ssm';
import type { Deadline } from '../../../model/deadline.ts';
import { SECOND } from '../../../model/time.ts';
import { awsErrorCode, type AwsRole, awsSend, regionalClients, type SdkCommand } from '../../../transport/aws.ts';
import { allPages } from '../../../transport/http.ts';
import { retrying } from '../../../transport/repeating.ts';

export const IDS_A_CALL = 50;
export const PAUSE = SECOND;

/** Tries again after an error that passes, and throws that one if time runs out. */
export const outlasting = <T>(passing: RegExp, deadline: Deadline, call: () => Promise<T>) =>
  retrying(deadline, call, (error) =>
    passing.test(awsErrorCode(error) ?? '') && deadline.remaining >= 3 * PAUSE
      ? PAUSE * (1 + Math.random())
      : undefined,
  );

/** Systems Manager, as one role sees it. */
export class SystemsManager {
  readonly #clients;

  constructor(role: AwsRole) {
    this.#clients = regionalClients(SSMClient, role);
  }

  call<Output>(name: string, region: string, deadline: Deadline, command: SdkCommand<Output>): Promise<Output> {
    const client = this.#clients.in(region);
    return outlasting(/^Throttling/, deadline, () => awsSend(`ssm:${name}`, deadline, client, command));
  }

  /** For each Linux instance whose agent has registered, whether that is online. */
  async agents(region: string, ids: string[], deadline: Deadline): Promise<Map<string | undefined, boolean>> {
    const Filters = [{ Key: 'InstanceIds', Values: ids }];
    const pages = await allPages(async (NextToken) => {
      const command = new DescribeInstanceInformationCommand({ Filters, MaxResults: IDS_A_CALL, NextToken });
      const page = await this.call('DescribeInstanceInformation', region, deadline, command);
      return { agents: page.InstanceInformationList ?? [], nextToken: page.NextToken };
    });
    const found = pages.flatMap(({ agents }) => agents).filter(({ PlatformType }) => PlatformType === 'Linux');
    return new Map(found.map(({ InstanceId, PingStatus }) => [InstanceId, PingStatus === 'Online']));
  }

  /** It stays usable. */
  close(): void {
    this.#clients.close();
  }
}

export async function countOnline(role: AwsRole, region: string, ids: string[], deadline: Deadline): Promise<number> {
  const ssm = new SystemsManager(role);
  const agents = await ssm.agents(region, ids, deadline).finally(() => ssm.close());
  return ids.filter((id) => agents.get(id)).length;
}
