import { checkBatch, sqsEventSchema } from '../shared/lambda/check.ts';
import { instrumented, withInvocation } from '../shared/lambda/invocation.ts';

export const handler = instrumented().handler((event, context) =>
  withInvocation(context, (invocation) => checkBatch(invocation, sqsEventSchema.parse(event))),
);
