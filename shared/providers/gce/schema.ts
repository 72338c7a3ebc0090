import { z } from 'zod';
import { SECRET } from '../../config/shape.ts';
import { parseSecret } from '../../model/secrets.ts';
import { oneOrMany, parsedText, text, textLike } from '../../model/values.ts';
import { address, endpoint, tagFilters } from '../vm/schema.ts';

export const KEY = 'gce';

export const project = text
  .toLowerCase()
  .regex(
    /^([a-z\d.-]+:)?[a-z][a-z\d-]{0,61}[a-z\d]$/,
    "is not a project's id. Write the id, such as research-123456, and not its name or number.",
  );

const LABEL = 'can never match, since labels hold only lower-case letters, digits, _ and -. Correct it.';

const labels = tagFilters(
  z
    .string()
    .toLowerCase()
    .refine((value) => /^[\p{L}\p{N}_*?-]*$/u.test(value), LABEL),
).superRefine((filters, context) => {
  for (const key of Object.keys(filters).filter((written) => !/^[\p{L}\p{N}_-]+$/u.test(written))) {
    context.addIssue({ code: 'custom', path: [key], message: LABEL });
  }
});

const machineType = text
  .toLowerCase()
  .regex(/^(?=.*[-*])[a-z\d*?-]+$/, 'is not a machine type. Write one such as g2-standard-4, or g2-* for a series.');

const provider = parsedText<string>((written) => {
  const form =
    /^(?:(?:https:)?\/\/iam\.googleapis\.com\/)?(projects\/\d+\/locations\/global\/workloadIdentityPools\/[\w-]+\/providers\/[\w-]+)$/;
  const [, value] = form.exec(written.trim()) ?? [];
  const example = 'projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER';
  return value ? { value } : { problem: `is not a provider's full name. Write ${example}.` };
});

const key = parsedText((written) =>
  parseSecret(written, () => ({ problem: 'is not in SSM. Write ssm:/name, or set GOOGLE_APPLICATION_CREDENTIALS.' })),
).meta(SECRET);

export const gceSchema = z
  .strictObject({
    projects: oneOrMany(project)
      .transform((projects) => [...new Set(projects)])
      .describe('The ids of the projects to list, in every zone.'),
    labels: labels
      .default({})
      .describe('Labels that an instance must all have, each with one value or a list. `*` and `?` are wildcards.'),
    machineTypes: oneOrMany(machineType)
      .optional()
      .describe('Machine types to select, such as `a2-*`. Absent, every type is selected.'),
    address: address('public'),
    workloadIdentityProvider: provider
      .optional()
      .describe(
        "The full name of a workload identity provider that trusts the stack's AWS account. Only a stack uses it, and then needs no secret.",
      ),
    serviceAccount: textLike(/^[\w.-]+@[\w.-]+$/, 'is not a service account. Write its email address.')
      .optional()
      .describe('The service account that a stack acts as, unless its AWS roles hold the permissions themselves.'),
    key: key
      .optional()
      .describe("`ssm:/name` of a service account's JSON key. Absent, the CLI uses Application Default Credentials."),
    endpoint: endpoint
      // As gcloud takes it.
      .transform((url) => url.replace(/\/compute\/v1$/, ''))
      .prefault('https://compute.googleapis.com')
      .describe(
        "Compute Engine's API. If its host starts with `compute`, Google's other APIs are at their own names beside it; any other host must serve them all.",
      ),
  })
  .refine((block) => block.serviceAccount === undefined || block.workloadIdentityProvider !== undefined, {
    path: ['serviceAccount'],
    error: 'has no effect without federation. Add workloadIdentityProvider, or remove it.',
  });

export type GceConfig = z.output<typeof gceSchema>;
