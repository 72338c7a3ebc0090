import { remembered } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import { type Secrets, SSM_PREFIX } from '../model/secrets.ts';
import { MINUTE, SECOND } from '../model/time.ts';
import { allow, awsErrorCode, awsSendOnce, regionOfArn } from './aws.ts';
import { keepingAnswer } from './repeating.ts';

/** Long enough that a sweep asks once, short enough that a rotated secret is soon used. */
const VALUE_KEPT_FOR = MINUTE;
/** A fleet that shares one missing key must not ask once for each target. */
const REFUSAL_KEPT_FOR = 10 * SECOND;

const FIXES: Record<string, string> = {
  ParameterNotFound: 'it does not exist in this account and region. Create it as a SecureString, or correct the name.',
  AccessDeniedException: 'access was denied. Allow ssm:GetParameter on it, and kms:Decrypt on its key.',
};

type Answer = { value: string } | { refusal: string };

export function createSecrets(): Secrets {
  const parameter = remembered((name) =>
    keepingAnswer(
      (deadline) => getParameter(name, deadline),
      (answer) => ('value' in answer ? VALUE_KEPT_FOR : REFUSAL_KEPT_FOR),
    ),
  );

  return {
    async reveal(reference, deadline) {
      if (!reference.startsWith(SSM_PREFIX)) return reference;
      const name = reference.slice(SSM_PREFIX.length);
      const answer = await deadline
        .run('ssm:GetParameter', () => parameter(name)(deadline))
        .catch((error: unknown) => ({ refusal: messageOf(error) }));
      if ('refusal' in answer) throw new Error(`the SSM parameter ${name} cannot be read: ${answer.refusal}`);
      return answer.value;
    },
  };
}

/** Rejects only for a failure that may pass, which is not kept. */
async function getParameter(name: string, deadline: Deadline): Promise<Answer> {
  const { GetParameterCommand, SSMClient } = await import('@aws-sdk/client-ssm');
  const ssm = new SSMClient({ region: regionOfArn(name) });
  try {
    const command = new GetParameterCommand({ Name: name, WithDecryption: true });
    const { Parameter } = await awsSendOnce('ssm:GetParameter', deadline, ssm, command);
    return Parameter?.Value === undefined ? { refusal: 'it has no value.' } : { value: Parameter.Value };
  } catch (error) {
    const refusal = FIXES[awsErrorCode(error) ?? ''];
    if (refusal) return { refusal };
    throw error;
  }
}

/** IAM statements for reading those references that are `ssm:/name`. A `{tag}` in a name may have any value. */
export function secretPermissions(references: string[]) {
  const names = references.filter((text) => text.startsWith(SSM_PREFIX)).map((text) => text.slice(SSM_PREFIX.length));
  const arns = [...new Set(names)]
    .map((name) => (name.startsWith('arn:') ? name : `arn:*:ssm:*:*:parameter/${name.replace(/^\//, '')}`))
    .map((arn) => arn.replace(/\{[^}]*\}/g, '*'));
  if (arns.length === 0) return [];
  return [
    allow(['ssm:GetParameter'], arns),
    // For a SecureString under a customer's own key, whose id the config does not give.
    allow(['kms:Decrypt'], '*', { StringLike: { 'kms:EncryptionContext:PARAMETER_ARN': arns } }),
  ];
}
