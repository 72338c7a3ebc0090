import type { JumpHost } from '../model/ssh.ts';
import { serverName } from '../transport/ssh/failure.ts';

/** A `Target.route`: all that the way to a machine has in common with the way to its neighbours in `network`. */
export function routeName(network: string, { port, jump }: { port: number; jump?: JumpHost }): string {
  const via = (hop?: JumpHost): string => (hop ? ` via ${serverName(hop)}${via(hop.jump)}` : '');
  return `port ${port} at ${network}${via(jump)}`;
}
