import { execFile } from 'node:child_process';
import { didYouMean } from '../../config/suggest.ts';
import { inAnyLogin } from '../../machines/probe/script.ts';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Finding } from '../../model/provider.ts';
import { counted, printable } from '../../model/text.ts';
import type { ProviderContext } from '../definition.ts';
import { type Host, routeOf } from './host.ts';
import { problemsIn, stopCheck } from './stop-check.ts';

const MOST_CHECKED = 100;
const check = 'stopCommand';

function groupByFinding(hosts: Host[], key: string): Finding {
  const tags = hosts.flatMap(({ entry }) => Object.entries(entry.tags ?? {}));
  const count = tags.filter(([name, value]) => name === key && value).length;
  if (count > 0) return { check: 'groupBy', state: 'ok', message: `the tag ${key} is on ${counted(count, 'host')}` };
  const meant = didYouMean(key, new Set(tags.map(([name]) => name)));
  return {
    check: 'groupBy',
    state: 'warning',
    message: `No host has the tag ${key}, so it keeps none together.`,
    fix: `Give it to the hosts of each job in their tags, or remove groupBy.${printable(meant)}`,
  };
}

/** By this machine's sh, which reads the command and runs none of it. A host's sh may take more, so it only warns. */
function syntaxFindings(stopCommand: string, { signal }: Deadline): Promise<Finding[]> {
  const message = 'sh cannot parse it.';
  const fix = 'Check its quotes and brackets with sh -n.';
  return new Promise((resolve) =>
    execFile('sh', ['-n', '-c', stopCommand], { signal }, (error) =>
      resolve(typeof error?.code === 'number' ? [{ check, state: 'warning', message, fix }] : []),
    ),
  );
}

async function stopFindings(hosts: Host[], stopCommand: string, { scope, ssh }: ProviderContext, deadline: Deadline) {
  const unparsed = await syntaxFindings(stopCommand, deadline);
  if (unparsed.length > 0) return unparsed;
  const { script, certain } = stopCheck(stopCommand);
  const command = inAnyLogin(script, scope.ssh.timeout);
  const answers = await Promise.all(
    hosts.slice(0, MOST_CHECKED).map(async (host) => {
      const problems = problemsIn((await ssh.run(routeOf(host, scope.ssh), command, deadline)).stdout);
      return problems ? [{ name: host.way.host, problems: problems.join('; ') }] : [];
    }),
  );
  if (answers.flat().length === 0) {
    const fix = 'Try again once a host answers.';
    return [{ check, state: 'warning', message: 'It could not be checked on any host.', fix } satisfies Finding];
  }
  return [...groupBy(answers.flat(), ({ problems }) => problems)].map(([problems, same]): Finding => {
    if (!problems) {
      const where = `${same.length} of ${counted(hosts.length, 'host')}`;
      return { check, state: 'ok', message: `its programs are at hand on ${where}; it was not run` };
    }
    return {
      check,
      state: certain ? 'failed' : 'warning',
      message: `On ${same[0].name}${same.length > 1 ? ` and ${same.length - 1} more` : ''}, ${problems}.`,
      fix: 'Correct stopCommand, or install what it names. For sudo, allow the command with NOPASSWD in sudoers.',
    };
  });
}

export async function diagnose(
  hosts: Host[],
  stopCommand: string | undefined,
  context: ProviderContext,
  deadline: Deadline,
): Promise<Finding[]> {
  if (hosts.length === 0) return [];
  const { groupBy: key } = context.scope;
  return [
    ...(key === undefined ? [] : [groupByFinding(hosts, key)]),
    ...(stopCommand === undefined ? [] : await stopFindings(hosts, stopCommand, context, deadline)),
  ];
}
