import { instrumented } from '../shared/lambda/invocation.ts';
import { answer } from '../shared/lambda/runbook.ts';

export const handler = instrumented().handler(answer);
