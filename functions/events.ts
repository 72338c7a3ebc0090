import { followEvent } from '../shared/lambda/events.ts';
import { instrumented, within } from '../shared/lambda/invocation.ts';

export const handler = instrumented().handler((event, context) =>
  within(context, (invocation) => followEvent(invocation, event)),
);
