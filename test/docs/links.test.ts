import { accessSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { FENCED, pages, read, ROOT, testAll, written } from './pages.ts';

const proseOf = (page) => read(page).replace(FENCED, '');
const exists = (path) => accessSync(join(ROOT, path));

/** As GitHub makes them. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const links = pages.flatMap((page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^#)]*)(?:#([^)]*))?\)/g)].map(([, file, anchor]) => ({
    at: page,
    path: file === '' ? page : join(dirname(page), file),
    anchor,
  })),
);

testAll('a link leads to a file, and to a heading in it', links, ({ path, anchor }) => {
  exists(path);
  if (anchor !== undefined) expect(anchorsOf(path)).toContain(anchor);
});

test('the README links to every page', () => {
  const linked = links.filter(({ at }) => at === 'README.md').map(({ path }) => path);
  expect(pages.filter((page) => page !== 'README.md' && !linked.includes(page))).toEqual([]);
});

const paths = written('inline', /^(shared|functions|infra|test|docs|\.ci)\/[\w./-]*$/);
testAll('a path of the repository exists', paths, ({ text }) => exists(text));

const mentions = ['shared', 'functions', 'infra']
  .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)))
  .filter((file) => /\.(ts|sh|yaml)$/.test(file))
  .flatMap((at) => (read(at).match(/\bdocs\/[\w/-]+\.md/g) ?? []).map((path) => ({ at, path })));
testAll('a page that the source names exists', mentions, ({ path }) => exists(path));
