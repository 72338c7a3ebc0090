// Every page of the manual, and the code in it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const read = (file) => readFileSync(join(ROOT, file), 'utf8');

export const FENCED = /^( *)```(\w*)\n(.*?)^\1```/gms;
export const pages = [
  'README.md',
  'CONTRIBUTING.md',
  'CHANGELOG.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true }).map((name) => `docs/${name}`),
].filter((page) => page.endsWith('.md'));
const examples = pages.flatMap((page) => {
  const whole = read(page);
  const at = (index) => `${page}:${whole.slice(0, index).split('\n').length}`;
  const prose = whole.replace(FENCED, (block) => block.replace(/./g, ' '));
  return [
    ...[...whole.matchAll(FENCED)].map(({ 1: indent, 2: language, 3: text, index }) => ({
      at: at(index),
      language,
      text: text.replace(new RegExp(`^${indent}`, 'gm'), ''),
    })),
    ...[...prose.matchAll(/`([^`]+)`/g)].map(({ 1: text, index }) => ({
      at: at(index),
      language: 'inline',
      text: text.replace(/\s+/g, ' '),
    })),
  ];
});
export const written = (languages, pattern = /^/) =>
  examples.filter(({ language, text }) => languages.split(' ').includes(language) && pattern.test(text));

/** One test for a kind of example, which names every one that is wrong. */
export function testAll(name, all, check) {
  test(name, async () => {
    const wrong = [];
    for (const example of all) {
      try {
        await check(example);
      } catch (error) {
        wrong.push(`${example.at}: ${error.message}`);
      }
    }
    expect(wrong).toEqual([]);
    expect(all).not.toEqual([]);
  });
}
