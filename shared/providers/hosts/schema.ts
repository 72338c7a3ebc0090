import { z } from 'zod';
import { parseAddress } from '../../config/address.ts';
import { parseInstant } from '../../config/instant.ts';
import { sshSchema } from '../../config/ssh.ts';
import { parseDuration } from '../../model/duration.ts';
import { type Parsed, parsedText, text } from '../../model/values.ts';
import { MAX_HOSTS } from './limits.ts';

/** Checked here, so that a fault is a config error, and kept as text, to be read like a tag. */
function checkedText(parse: (text: string) => Parsed<unknown>) {
  return parsedText((written) => {
    const parsed = /^(off|never)$/i.test(written.trim()) ? { value: 'off' } : parse(written);
    return 'problem' in parsed ? parsed : { value: written };
  });
}

const address = parsedText(parseAddress);
const { user, port, identityFile, jump } = sshSchema.shape;

const mapping = z.strictObject({
  host: address.describe('`[user@]host[:port]`, or the name that `file` gives a host.'),
  user: user.describe('The login, unless `host` has one.'),
  port: port.describe('The port, unless `host` has one.'),
  identityFile: identityFile.describe("Key files, or `ssm:/name`, tried before the scope's."),
  jump: jump.describe("Jump hosts in the order they are dialled, in place of the scope's; `none` connects directly."),
  aliases: z.array(text).optional().describe('Other names that commands accept for this host. The first is shown.'),
  tags: z
    .record(z.string(), z.string())
    .optional()
    .describe(
      'Values for `groupBy`, `teamBy` and for `{tag}` in key files. Hosts that share `skypilot-cluster-name` are one group.',
    ),
  protect: z.boolean().optional().describe('Never stop this host.'),
  'hold-until': checkedText(parseInstant).optional().describe('No action before this time, given with its zone.'),
  deadline: checkedText(parseInstant).optional().describe('Stop the host at this time, whatever its verdict.'),
  'idle-after': checkedText(parseDuration).optional().describe("Replaces the policy's `idleAfter`; may be `off`."),
  'progress-file': text.optional().describe('A file on the host that its job touches while it makes progress.'),
  owner: text.optional().describe('Who is named in warnings and reports.'),
  hourlyCost: z.number().min(0).optional().describe("US dollars an hour for this host, in place of the scope's."),
});

export const hostsSchema = z
  .strictObject({
    list: z
      .array(z.union([address.transform((host): z.output<typeof mapping> => ({ host })), mapping]))
      .max(MAX_HOSTS)
      .optional()
      .describe('Hosts, each as `[user@]host[:port]` or as a mapping with `host` and its settings.'),
    file: text
      .optional()
      .describe(
        "A plain list, a SkyPilot on-prem or node pool file, a dstack ssh fleet, an OpenSSH config or an Ansible inventory. Relative paths in it start at its folder, and no password in it is used. In an OpenSSH config the first value wins, a relative `Include` starts at the top file's folder, and `Match` may test `host`, `originalhost`, `user`, `localuser`, `all` and `final`. In a dstack fleet, a host's own values win, and the jump host does not take the fleet's port.",
      ),
    stopCommand: text
      .optional()
      .describe(
        'Run over ssh to stop a host, such as `sudo poweroff`. Without it, lastcall can only alert. `stop` and `terminate` both run it, unless the host has rebooted since the last look. Where the host has `timeout`, it gets ten minutes. It is tried again at most once an interval. While the host then stalls or rejects the key, or its jump host fails, the action stays open.',
      ),
    stopEndsBill: z
      .boolean()
      .optional()
      .describe('Says that `stopCommand` ends the bill, on a cloud that goes on billing after a `poweroff`.'),
  })
  .refine(({ list, file }) => list !== undefined || file !== undefined, 'names no hosts. Add list, file or both.');

export type HostsConfig = z.output<typeof hostsSchema>;
export type HostsBlock = z.input<typeof hostsSchema>;
export type ListItem = NonNullable<HostsConfig['list']>[number];
