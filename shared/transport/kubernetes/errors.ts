import { z } from 'zod';
import { messageOf } from '../../model/errors.ts';
import { parseJson, quote } from '../http.ts';
import { describeRequest, namespaceOf, type Ref, resourceName } from './resources.ts';

export class KubernetesError extends Error {
  override readonly name = 'KubernetesError';
  /** A few words with no name or number in them, by which alerts group targets. */
  readonly summary: string;
  /** The HTTP status, if the API server answered. */
  readonly status: number | undefined;

  constructor(summary: string, message: string, status?: number) {
    super(message);
    this.summary = summary;
    this.status = status;
  }
}

export const statusOf = (error: unknown): number | undefined =>
  error instanceof KubernetesError ? error.status : undefined;

export const summaryOf = (error: unknown): string =>
  error instanceof KubernetesError ? error.summary : 'the Kubernetes API call failed';

export interface Call {
  /** For people: `context "prod"`. */
  cluster: string;
  verb: string;
  ref: Ref;
}

const describeCall = ({ cluster, verb, ref }: Call): string => `${cluster}: ${describeRequest(verb, ref)}`;

export function refusal(call: Call, status: number, body: string): KubernetesError {
  const reply = z.object({ kind: z.literal('Status'), message: z.string() }).safeParse(parseJson(body)).data;
  // A refused patch is answered with the whole object, whose environment may hold secrets, and only then the cause.
  const said = quote((reply?.message ?? body).replace(/Invalid value: "\{.*\}": /s, ''));
  if (status === 401) {
    const message = `${call.cluster}: the API server rejected the credentials (401): the token has expired or is not valid there. Log in again or renew the token; on EKS, give the role an access entry.`;
    return new KubernetesError('the Kubernetes credentials were rejected', message, status);
  }
  if (status === 403) {
    const namespace = namespaceOf(call.ref);
    const where = namespace === undefined ? 'across the cluster' : `in namespace ${namespace}`;
    const message = `${call.cluster}: forbidden to ${call.verb} ${resourceName(call.ref)} ${where}. Bind a role with that verb and resource, such as those in infra/kubernetes or from lastcall rbac. The API server said: ${said}`;
    return new KubernetesError('forbidden by Kubernetes RBAC', message, status);
  }
  const message = `${describeCall(call)} was answered with ${status}: ${said}`;
  // A gateway's own 404 must not pass for proof that an object is gone.
  const trusted = status !== 404 || reply !== undefined || call.ref.name === undefined;
  return new KubernetesError('the Kubernetes API server refused the call', message, trusted ? status : undefined);
}

export function unanswered(call: Call, server: string, cause: unknown): KubernetesError {
  const message = `${describeCall(call)} got no answer from the API server at ${server} (${messageOf(cause)}). Check its address and certificate, and the network path to it.`;
  return new KubernetesError('the Kubernetes API server did not answer', message);
}

export function unreadable(call: Call, problem: string): KubernetesError {
  const message = `${describeCall(call)} got a reply that cannot be read: ${quote(problem)}`;
  return new KubernetesError('the Kubernetes API reply could not be read', message);
}
