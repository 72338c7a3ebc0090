// A Stryker test runner that runs jest's test files, with jest's `expect` and `each`, in one process. Stryker's own
// starts jest afresh for each mutant, which costs far more than these tests do.
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { compileFunction } from 'node:vm';
import { buildSync } from 'esbuild';
import { expect } from 'expect';
import { bind } from 'jest-each';
import { globSync } from 'tinyglobby';

/** Only tests that load no server, SDK or ssh client. They may use `describe`, `test` and `expect`, but no hook. */
const TEST_FILES = [
  'test/policy/*.test.ts',
  'test/machines/assess-{reasons,signals}.test.ts',
  'test/engine/gate.test.ts',
];

const require = createRequire(import.meta.url);

/** What the instrumented source reads to pick its mutant, and writes its coverage to. */
const instrumenter = (globalThis.__stryker__ ??= {});

/** Each call of the result loads the file and the source afresh, so that a mutated constant takes effect. */
function compile(file) {
  const options = { bundle: true, write: false, platform: 'node', packages: 'external', absWorkingDir: process.cwd() };
  const load = compileFunction(buildSync({ entryPoints: [file], ...options }).outputFiles[0].text, ['require']);
  return () => {
    const [tests, path] = [[], []];
    const test = (name, body) => {
      tests.push({ id: `${file}#${tests.length}`, name: [...path, name].join(' '), fileName: resolve(file), body });
    };
    const describe = (name, body) => (path.push(name), body(), path.pop());
    for (const each of [test, describe]) each.each = bind(each, false);
    load((name) => (name === '@jest/globals' ? { describe, expect, test } : require(name)));
    return tests;
  };
}

async function failureOf({ body }) {
  try {
    await body();
  } catch (error) {
    return String(error);
  }
}

function createRunner() {
  const files = globSync(TEST_FILES).map((file) => ({ file, load: compile(file) }));
  return {
    capabilities: () => ({ reloadEnvironment: true }),

    async dryRun() {
      const tests = [];
      for (const { body, ...test } of files.flatMap(({ load }) => load())) {
        instrumenter.currentTestId = test.id;
        const start = Date.now();
        const failureMessage = await failureOf({ body });
        // Stryker's TestStatus: 0 passed, 1 failed.
        tests.push({ ...test, status: failureMessage ? 1 : 0, failureMessage, timeSpentMs: Date.now() - start });
      }
      instrumenter.currentTestId = undefined;
      return { status: 'complete', tests, mutantCoverage: instrumenter.mutantCoverage };
    },

    async mutantRun({ activeMutant, testFilter }) {
      instrumenter.activeMutant = activeMutant.id;
      const covers = (prefix) => !testFilter || testFilter.some((id) => id.startsWith(prefix));
      let nrOfTests = 0;
      for (const { load } of files.filter(({ file }) => covers(file))) {
        for (const test of load().filter(({ id }) => !testFilter || testFilter.includes(id))) {
          nrOfTests += 1;
          const failureMessage = await failureOf(test);
          if (failureMessage) return { status: 'killed', killedBy: [test.id], failureMessage, nrOfTests };
        }
      }
      return { status: 'survived', nrOfTests };
    },
  };
}

export const strykerPlugins = [{ kind: 'TestRunner', name: 'in-process', factory: createRunner }];
