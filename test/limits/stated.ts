// Each row of docs/reference/limits.md, with its value from the constant that enforces it.
import { LONGEST_SINK_CALL } from '../../shared/alerts/sink.ts';
import { LOOKUP_TIME } from '../../shared/runbook/prices.ts';
import { AUDIT_RETENTION, ITEM_RETENTION } from '../../shared/store/table.ts';
import { LONGEST_FUNCTION, LONGEST_INTERVAL } from '../../infra/stack/plan.ts';
import { MOST_HISTORY } from '../../shared/cli/report.ts';
import { LONGEST_ADDRESS, MOST_JUMPS } from '../../shared/config/address.ts';
import { MOST_SCOPES } from '../../shared/config/schema.ts';
import { LONGEST_VALUE } from '../../shared/config/target-settings.ts';
import * as yaml from '../../shared/config/yaml.ts';
import { MOST_YAML_BYTES } from '../../shared/config/yaml.ts';
import * as lambda from '../../shared/lambda/contract.ts';
import { MOST_OUTPUT_CHARACTERS } from '../../shared/providers/ec2/ssm/envelope.ts';
import { LONGEST_TERMINAL_WARNING } from '../../shared/machines/probe/errands.ts';
import { formatDuration, NEVER } from '../../shared/model/time.ts';
import { LARGEST_PAGE } from '../../shared/providers/dask/scheduler.ts';
import { LONGEST_PATTERN, MOST_TAG_FILTERS, MOST_TAG_VALUES } from '../../shared/providers/ec2/schema.ts';
import { LARGEST_EVENT, MOST_HINTS } from '../../shared/providers/events.ts';
import * as hosts from '../../shared/providers/hosts/limits.ts';
import { LONGEST_SELECTOR } from '../../shared/providers/kubernetes/selector.ts';
import { MOST_OWNERS } from '../../shared/report/digest.ts';
import { MOST_LISTED, MOST_SAMPLES } from '../../shared/runbook/doctor.ts';
import { MOST_SUMMED_UP } from '../../shared/runbook/history.ts';
import { LONGEST_ARGUMENT } from '../../shared/runbook/run.ts';
import { MAX_BODY_BYTES, MAX_JSON_BYTES } from '../../shared/store/format.ts';
import { LARGEST_AWS_REPLY } from '../../shared/transport/aws.ts';
import { LARGEST_REPLY } from '../../shared/transport/kubernetes/connection.ts';
import { LARGEST_KUBECONFIG, LARGEST_OUTPUT } from '../../shared/transport/kubernetes/kubeconfig.ts';
import { LARGEST_EXEC_OUTPUT, LARGEST_FRAME } from '../../shared/transport/kubernetes/pod-streams.ts';
import { MAX_KEY_BYTES } from '../../shared/transport/ssh/keyring.ts';
import { MAX_OUTPUT_BYTES } from '../../shared/transport/ssh/run.ts';
import { MAX_KNOWN_HOSTS_BYTES } from '../../shared/transport/ssh/trust.ts';

const count = (value) => value.toLocaleString('en-US');
const characters = (value) => `${count(value)} characters`;
const size = (bytes) => (bytes < 2 ** 20 ? `${bytes / 2 ** 10} KiB` : `${bytes / 2 ** 20} MiB`);

/** What is limited, to how much, and what happens past it if that is not exit status 2. */
export const LIMITS = {
  Config: [
    ["A YAML file: the config, a hosts file, or one of Ansible's variables", size(MOST_YAML_BYTES)],
    ['Its levels of nesting', count(yaml.DEEPEST_NESTING)],
    ['Its keys, values and punctuation marks', count(yaml.MOST_YAML_TOKENS)],
    ['Its aliases', count(yaml.MOST_YAML_ALIASES)],
    ['Its values, with aliases expanded', count(yaml.MOST_YAML_VALUES)],
    ['Scopes', count(MOST_SCOPES)],
    ['A duration', formatDuration(NEVER)],
    ['An address', characters(LONGEST_ADDRESS)],
    ['Jump hosts in a chain', count(MOST_JUMPS), 'exit status 2; in an OpenSSH config, that host is refused by name'],
    ['Tags in an EC2 filter', count(MOST_TAG_FILTERS)],
    ['Their values, in all', count(MOST_TAG_VALUES)],
    ['A tag value or instance type in a filter', characters(LONGEST_PATTERN)],
    ['A label selector', characters(LONGEST_SELECTOR)],
  ],
  'Hosts files': [
    ['A hosts file, with its includes', size(hosts.MAX_BYTES)],
    ['Its lines', count(hosts.MAX_LINES)],
    ['One line', characters(hosts.MAX_LINE_LENGTH)],
    [
      'Its hosts, with ranges expanded',
      count(hosts.MAX_HOSTS),
      'exit status 2; a range is counted before it is expanded',
    ],
    ['Ranges in one Ansible name', count(hosts.MAX_RANGES)],
    ['Ansible groups', count(hosts.MAX_GROUPS)],
    ['Groups of one host, with their parents', count(hosts.MAX_GROUPS_PER_HOST)],
    ['OpenSSH blocks', count(hosts.MAX_BLOCKS)],
    ['Blocks with a wildcard or `Match`', count(hosts.MAX_PATTERN_BLOCKS)],
    ['Connection settings in one block', count(hosts.MAX_SETTINGS_PER_BLOCK)],
    ['Depth of `Include`, or of folders in `group_vars` or `host_vars`', count(hosts.MAX_INCLUDE_DEPTH)],
    ['Included files', count(hosts.MAX_INCLUDED_FILES)],
    ['Further names of one host', count(hosts.MAX_ALIASES), 'the host loads, but commands do not know the other names'],
  ],
  'Credentials and arguments': [
    ['A private key file', size(MAX_KEY_BYTES), 'exit status 2; a key chosen by tag is passed over'],
    ['A `known_hosts` file', size(MAX_KNOWN_HOSTS_BYTES), 'its hosts are `unknown`'],
    ['A kubeconfig or token file', size(LARGEST_KUBECONFIG), 'the scope fails'],
    ["A command's target, scope or reason", characters(LONGEST_ARGUMENT)],
  ],
  'What targets and servers send': [
    [
      'The value of a `lastcall` tag or annotation',
      characters(LONGEST_VALUE),
      'it is reported, and blocks actions on that target',
    ],
    ["A probe's output over ssh", size(MAX_OUTPUT_BYTES), 'the connection is closed, and the target is never `idle`'],
    ["A probe's output over `pods/exec`", size(LARGEST_EXEC_OUTPUT), 'the same'],
    ["A probe's output over Run Command, compressed", characters(MOST_OUTPUT_CHARACTERS), 'the target is never `idle`'],
    ['A reply from AWS', size(LARGEST_AWS_REPLY), 'the call fails, and is not retried'],
    ['A reply or watch event from Kubernetes', size(LARGEST_REPLY), 'the call fails'],
    ['A port-forward or exec frame', size(LARGEST_FRAME), 'the connection is closed'],
    ['The output of a credential plugin', size(LARGEST_OUTPUT), 'the scope fails'],
    ['A page from a Dask scheduler', size(LARGEST_PAGE), 'its workers are `unknown`'],
    ["The body of a webhook's reply", 'none', 'it is never read; the status decides'],
    ['The wait for a sink', formatDuration(LONGEST_SINK_CALL), 'the call fails, and is not retried'],
    [
      "A command's wait for prices, unless a cloud's list needs longer",
      formatDuration(LOOKUP_TIME),
      'the rest are unknown',
    ],
    ['An event', size(LARGEST_EVENT), 'it is logged and ignored; the next sweep covers its targets'],
    ['Targets in one event', count(MOST_HINTS), 'the same'],
  ],
  'Store and output': [
    [
      'A stored item, compressed',
      size(MAX_BODY_BYTES),
      'the write is refused and reported; only a very large group comes near',
    ],
    ['A stored item, as JSON', size(MAX_JSON_BYTES), 'the same; one found in the table is left alone and reported'],
    ['The age of a history entry', formatDuration(AUDIT_RETENTION), 'it is deleted'],
    [
      'The time since a heartbeat was written',
      formatDuration(ITEM_RETENTION),
      'it is deleted, with its pinned host key',
    ],
    ['A warning on a terminal', characters(LONGEST_TERMINAL_WARNING), 'it is cut'],
    ['Targets of a scope that `doctor` lists', count(MOST_LISTED), 'the answer says that it is partial'],
    ['Those that it probes', count(MOST_SAMPLES), 'the same'],
    ['History entries in the summary of dry-run', count(MOST_SUMMED_UP), 'older ones are left out'],
    ['History entries in the HTML report', count(MOST_HISTORY), 'older ones are left out'],
    ['Owners in the digest', count(MOST_OWNERS), 'the rest are summed up as one'],
  ],
  Lambda: [
    [
      'An answer from the runbook function',
      `${lambda.REPLY_BYTES / 1e6} MB`,
      '`status` and `scan` go on with a cursor; other answers are cut, and say so',
    ],
    ['History entries in one such answer', count(lambda.PAGE_ROWS), 'it goes on with a cursor'],
    ['Targets that it sweeps itself', count(lambda.MOST_SWEPT_INLINE), 'the sweep goes through the queue'],
    [
      'Invocations of one sweep',
      count(lambda.MOST_SWEEP_PARTS),
      'the sweep fails; split the scopes over several stacks',
    ],
    ['`interval`, on Lambda', formatDuration(LONGEST_INTERVAL), 'the deploy is refused'],
    ['One check, on Lambda', formatDuration(LONGEST_FUNCTION), 'the deploy is refused; shorten `ssh.timeout`'],
  ],
};
