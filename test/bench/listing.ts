import { nodeWorker, runWorker } from './processes.ts';
import { startEc2StandIn } from './servers.ts';

/**
 * The real ec2 provider's CPU per instance listed, its page size, its CPU between a reply and the next request when EC2 takes `pageSeconds`,
 * and one of its targets as a `model` for stand-ins.
 */
export async function measureListing({ pages, pageSeconds = 0 }) {
  const { endpoint, stop } = await startEc2StandIn(pageSeconds);
  return runWorker(await nodeWorker('listing'), { endpoint, pages }).finally(stop);
}
