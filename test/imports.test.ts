import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { globSync } from 'tinyglobby';

const root = fileURLToPath(new URL('..', import.meta.url));

function cyclesIn(imports) {
  const done = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(' → ')];
    if (done.has(file)) return [];
    const found = (imports.get(file) ?? []).flatMap((next) => visit(next, [...path, file]));
    done.add(file);
    return found;
  };
  return [...imports.keys()].flatMap((file) => visit(file, []));
}

test('no file of the source imports itself, however indirectly, not even for a type', () => {
  const imports = globSync('{functions,infra,shared}/**/*.ts', { cwd: root }).map((file) => {
    const paths = readFileSync(join(root, file), 'utf8').matchAll(/(?:from |import\()'(\.[^']*)'/g);
    return [file, [...paths].map(([, path]) => join(dirname(file), path))];
  });
  expect(new Map(imports).get('shared/engine/drive.ts')).toContain('shared/policy/lifecycle.ts');
  expect(cyclesIn(new Map(imports))).toEqual([]);
});

test('a cycle would be found', () => {
  expect(cyclesIn(new Map(Object.entries({ a: ['b'], b: ['c'], c: ['b'] })))).toEqual(['b → c → b']);
});
