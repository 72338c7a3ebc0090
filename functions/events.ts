import { followEvent } from '../shared/lambda/events.ts';
import { instrumented, withInvocation } from '../shared/lambda/invocation.ts';

export const handler = instrumented().handler((event, context) =>
  withInvocation(context, (invocation) => followEvent(invocation, event)),
);
