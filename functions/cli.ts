#!/usr/bin/env node
import manifest from '../package.json' with { type: 'json' };
import { main } from '../shared/cli/main.ts';

process.env['AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED'] ??= 'true';

const status = await main(process.argv.slice(2), manifest);
// A lookup or socket that outlived its deadline must not keep the process.
process.exit(process.exitCode ?? status);
