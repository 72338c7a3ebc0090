import { checkBatch, sqsEventSchema } from '../shared/lambda/check.ts';
import { instrumented, within } from '../shared/lambda/invocation.ts';

export const handler = instrumented().handler((event, context) =>
  within(context, (invocation) => checkBatch(invocation, sqsEventSchema.parse(event))),
);
