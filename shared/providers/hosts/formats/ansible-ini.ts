import { isIP } from 'node:net';
import { fault, type Line, type Place, shellWords, shortLinesOf, type Source } from '../source.ts';
import { AnsibleInventory, type Group, setVariable, type Variables } from './ansible-inventory.ts';

export function sectionOf(text: string): { name: string; kind: string } | undefined {
  const [, name, kind = 'hosts'] = /^\[\s*([^\s:[\]]+)(?:\s*:\s*(\w+))?\s*\]\s*(?:[#;].*)?$/.exec(text) ?? [];
  return name === undefined || isIP(name) ? undefined : { name, kind: kind.toLowerCase() };
}

/** It is INI only by its sections: a line is a host with its variables, which no INI library reads. */
export function parseIniInventory(source: Source): AnsibleInventory {
  const inventory = new AnsibleInventory(source.file);
  const groupAt = groupFinder(source, inventory);
  let [group, kind] = [inventory.group('ungrouped'), 'hosts'];

  for (const line of shortLinesOf(source)) {
    if (line.text.startsWith(';')) continue;
    const section = sectionOf(line.text);
    if (section) {
      ({ kind } = section);
      if (!['hosts', 'vars', 'children'].includes(kind)) {
        throw fault(line, `a section cannot be of the kind :${kind}. Write :vars, :children or neither.`);
      }
      group = groupAt(section.name, line);
    } else if (kind === 'vars') {
      readGroupVariable(line, group.variables);
    } else if (kind === 'children') {
      const [name = '', ...rest] = shellWords(line.text, line);
      if (rest.length > 0) throw fault(line, 'there is more than a name here. Write one child group a line.');
      groupAt(name, line).parents.add(group);
    } else {
      const [pattern = '', ...assignments] = shellWords(line.text, line);
      if (pattern.includes('=')) throw fault(line, 'a variable has no host. Put it after one, or under [GROUP:vars].');
      const stated: Variables = new Map();
      for (const assignment of assignments) assign(stated, assignment, line);
      inventory.addHosts(pattern, group, stated, line);
    }
  }
  return inventory;
}

/** A group may be named before its own section. Letter case tells groups apart only if each has a section. */
function groupFinder(source: Source, inventory: AnsibleInventory): (name: string, place: Place) => Group {
  const declared = new Set(['all', 'ungrouped']);
  for (const { text } of shortLinesOf(source)) {
    const section = sectionOf(text);
    if (section && section.kind !== 'vars') declared.add(inventory.group(section.name).name);
  }
  const inAnyCase = new Map([...declared].map((name) => [name.toLowerCase(), name]));
  return (written, place) => {
    const name = declared.has(written) ? written : inAnyCase.get(written.toLowerCase());
    if (name === undefined) throw fault(place, `there is no group ${written}. Add [${written}], or fix the name.`);
    return inventory.group(name);
  };
}

/** The value is the rest of the line, which need not be well quoted unless it is all in quotes. */
function readGroupVariable(line: Line, variables: Variables): void {
  const [, key, rest = ''] = /^([^=\s]+)\s*=\s*(.*)$/s.exec(line.text) ?? [];
  const value = /^(['"])(.*?)\1\s*(?:[#;].*)?$/s.exec(rest)?.[2] ?? rest.replace(/\s[#;].*/s, '').trim();
  assign(variables, key === undefined ? '' : `${key}=${value}`, line);
}

function assign(variables: Variables, assignment: string, place: Place): void {
  const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(assignment) ?? [];
  if (key === undefined) {
    throw fault(place, 'a variable is not written as key=value. Leave no space around =, and quote one in a value.');
  }
  setVariable(variables, key, { value, place });
}
