import { parseYaml } from '../../config/yaml.ts';
import { addressAt, checkHostCount, type Entry, type Refusal } from './entry.ts';
import { parseIniInventory, sectionOf } from './formats/ansible-ini.ts';
import { hasRange } from './formats/ansible-inventory.ts';
import { isYamlInventory, parseYamlInventory, VAULT } from './formats/ansible-yaml.ts';
import { readAnsibleInventory } from './formats/ansible.ts';
import { readOpenSshConfig } from './formats/openssh.ts';
import { type OrchestratorFormat, readOrchestratorFile } from './formats/orchestrators.ts';
import { MAX_LINE_LENGTH } from './limits.ts';
import { fault, linesOf, readSource, shortLinesOf, type Source } from './source.ts';

type HostsFormat = 'plain list' | 'OpenSSH config' | 'Ansible inventory' | OrchestratorFormat;

interface HostsFile {
  format: HostsFormat;
  /** In file order, duplicates included, and with only what the file itself says. */
  entries: Entry[];
  refused: Refusal[];
}

const OPENSSH_BLOCK = /^[^\S\r\n]*(host|match|include)[ \t\u00a0=]+[^\s#]/im;

/** Reads and never dials. A malformed file is a `UsageError` that names the line. */
export async function readHostsFile(file: string, teamBy?: string, forOpenSsh = false): Promise<HostsFile> {
  const { format, found } = await read(await readSource(file), teamBy, forOpenSsh);
  const result: HostsFile = { format, entries: [], refused: [] };
  for (const each of found) {
    if ('refused' in each) result.refused.push(each);
    else checkHostCount(result.entries.push(each), { file });
  }
  return result;
}

async function read(
  source: Source,
  teamBy: string | undefined,
  forOpenSsh: boolean,
): Promise<{ format: HostsFormat; found: Iterable<Entry | Refusal> }> {
  const { file, text } = source;
  if (VAULT.test(text))
    throw fault({ file, line: 1 }, 'it is encrypted with Ansible Vault. Keep only the secrets in a vault.');
  const syntax = syntaxOf(source);
  if (syntax === 'plain') return { format: 'plain list', found: readPlainList(source) };
  if (syntax === 'openssh')
    return { format: 'OpenSSH config', found: (await readOpenSshConfig(source, forOpenSsh)).entries() };
  const yaml = syntax === 'yaml' && parseYaml(text, file, { lenient: true });
  if (yaml && !isYamlInventory(yaml)) return readOrchestratorFile(source);
  const { inventory, skipped } = yaml
    ? parseYamlInventory(yaml)
    : { inventory: parseIniInventory(source), skipped: [] };
  const found = await readAnsibleInventory(inventory, file, teamBy, forOpenSsh);
  return { format: 'Ansible inventory', found: [...found, ...skipped] };
}

/** The first line that only one syntax allows decides. */
function syntaxOf(source: Source): 'yaml' | 'openssh' | 'ini' | 'plain' {
  let first = true;
  for (const line of linesOf(source)) {
    const text = line.text.slice(0, MAX_LINE_LENGTH).replace(/\s#.*/s, '');
    const opensYaml = first && /^(---|%YAML|\{|[^=[]*?[^:=[]:(\s|$))/.test(text);
    if (opensYaml && /\b(hosts|ips|type|children|plugin)["']? *:/i.test(source.text)) return 'yaml';
    if (sectionOf(text) || /^;|\bansible_\w+\s*=/i.test(text)) return 'ini';
    if (first && /^[a-z\d]+[\s=]+\S/i.test(text) && OPENSSH_BLOCK.test(source.text)) return 'openssh';
    if (hasRange(text) || /^\S+\s+\w+=/.test(text)) return 'ini';
    first = false;
  }
  return 'plain';
}

function* readPlainList(source: Source): Generator<Entry> {
  for (const line of shortLinesOf(source)) {
    const text = line.text.replace(/#.*/s, '').trim();
    if (/[,;]|[^\s@:]\s+[^\s@:]/.test(text)) {
      throw fault(line, 'there is more than a host here. Write one [user@]host[:port] a line, and # before a remark.');
    }
    yield addressAt(text, line);
  }
}
