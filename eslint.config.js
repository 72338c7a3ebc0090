import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** What each folder of shared/ may import from the others. Only shared/compose/ joins them all. */
const mayImport = {
  model: [],
  policy: ['model'],
  engine: ['model', 'policy'],
  report: ['model', 'policy'],
  runbook: ['model', 'policy', 'engine', 'report', 'config'],
  config: ['model'],
  transport: ['model'],
  machines: ['model', 'transport'],
  store: ['model', 'transport'],
  alerts: ['model', 'transport'],
  providers: ['model', 'transport', 'machines', 'config'],
};
const folders = [...Object.keys(mayImport), 'compose', 'demo', 'cli', 'lambda', 'functions', 'infra', 'test'];
/** The folders that may not import just any package. */
const packagesOf = { model: ['zod', 'node:crypto'], policy: ['node:crypto'] };

const importDirections = Object.entries(mayImport).map(([folder, allowed]) => {
  const forbidden = folders.filter((other) => other !== folder && !allowed.includes(other));
  const packages = packagesOf[folder];
  const patterns = [
    {
      regex: `^(\\.\\./)+(shared/)?(${forbidden.join('|')})/`,
      message: `shared/${folder} may import only: ${allowed.join(', ') || 'itself'}.`,
    },
    ...(packages
      ? [
          {
            regex: `^(?!\\.|(${packages.join('|')})$)`,
            message: `shared/${folder} imports no package but ${packages.join(', ')}.`,
          },
        ]
      : []),
  ];
  return { files: [`shared/${folder}/**/*.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
});

export default defineConfig(
  { ignores: ['dist', '.build', '.serverless', 'coverage', 'reports', '.stryker-tmp'] },
  js.configs.recommended,
  { files: ['**/*.cjs'], languageOptions: { sourceType: 'commonjs' } },
  { files: ['**/*.js'], languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } } },
  {
    files: ['{functions,infra,shared}/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { files: ['test/**/*.ts'], extends: [tseslint.configs.recommended] },
  { files: ['**/*.ts'], rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }] } },
  importDirections,
);
