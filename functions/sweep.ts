import { instrumented, withInvocation } from '../shared/lambda/invocation.ts';
import { sweepEventSchema, sweepPart } from '../shared/lambda/sweep.ts';

export const handler = instrumented().handler((event, context) =>
  withInvocation(context, (invocation) => sweepPart(invocation, sweepEventSchema.parse(event ?? {}))),
);
