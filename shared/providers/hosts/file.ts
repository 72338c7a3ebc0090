import { parseYaml } from '../../config/yaml.ts';
import { checkHostCount, type Entry, type Refusal } from './entry.ts';
import { parseIniInventory, sectionOf } from './formats/ansible-ini.ts';
import { hasRange } from './formats/ansible-ranges.ts';
import { isYamlInventory, parseYamlInventory, VAULT } from './formats/ansible-yaml.ts';
import { readAnsibleInventory } from './formats/ansible.ts';
import { readOpenSshConfig } from './formats/openssh.ts';
import { type OrchestratorFormat, readOrchestratorFile } from './formats/orchestrators.ts';
import { readPlainList } from './formats/plain.ts';
import { MAX_LINE_LENGTH } from './limits.ts';
import { fault, linesOf, readSource, type Source } from './source.ts';

export type HostsFormat = 'plain list' | 'OpenSSH config' | 'Ansible inventory' | OrchestratorFormat;

export interface HostsFile {
  format: HostsFormat;
  /** In file order, duplicates included, and with only what the file itself says. */
  entries: Entry[];
  refused: Refusal[];
  /** The file and all that it includes. */
  files: string[];
}

const OPENSSH_BLOCK = /^[^\S\r\n]*(host|match|include)[ \t\u00a0=]+[^\s#]/im;

/** Reads and never dials. A malformed file is a `UsageError` that names the line. */
export async function readHostsFile(file: string): Promise<HostsFile> {
  const { format, found, files = [file] } = await read(await readSource(file));
  const result: HostsFile = { format, entries: [], refused: [], files };
  for (const each of found) {
    if ('refused' in each) result.refused.push(each);
    else checkHostCount(result.entries.push(each), { file });
  }
  return result;
}

async function read(
  source: Source,
): Promise<{ format: HostsFormat; found: Iterable<Entry | Refusal>; files?: string[] }> {
  if (VAULT.test(source.text)) {
    throw fault(
      { file: source.file, line: 1 },
      'it is encrypted with Ansible Vault. Keep only the secrets in a vault.',
    );
  }
  switch (syntaxOf(source)) {
    case 'yaml': {
      const yaml = parseYaml(source.text, source.file, { lenient: true });
      if (!isYamlInventory(yaml)) return readOrchestratorFile(source);
      const { inventory, skipped } = parseYamlInventory(yaml);
      const { found, files } = await readAnsibleInventory(inventory, source.file);
      return { format: 'Ansible inventory', found: [...found, ...skipped], files };
    }
    case 'openssh': {
      const config = await readOpenSshConfig(source);
      return { format: 'OpenSSH config', found: config.entries(), files: config.files };
    }
    case 'ini':
      return { format: 'Ansible inventory', ...(await readAnsibleInventory(parseIniInventory(source), source.file)) };
    case 'plain':
      return { format: 'plain list', found: readPlainList(source) };
  }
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
