// Command lines hold secrets. This is the one place where a name is taken from one, and when in doubt it takes less.
import type { Process } from '../observation.ts';

export interface Command {
  /** Safe to keep and show: the program's name, or for an interpreter its script's or module's. */
  program: string;
  /** The program or script, as it was called. */
  path: string;
  /** What follows `path`. */
  args: string[];
  /** An interpreter runs it. */
  isScript: boolean;
  /** For a shell, where its commands come from. */
  shell?: 'script' | 'text' | 'input';
}

interface Interpreter {
  name: RegExp;
  /** Options that stand alone, and those that take the next argument. After any other, no script is looked for. */
  flags: RegExp;
  valued?: RegExp;
}

const SHELL: Interpreter = {
  name: /^(r?ba|da|a|z|m?k|fi|t?c)?sh$/,
  flags: /^([-+][abd-np-rt-zABD-NP-Z]*|--|--(login|no(rc|profile|editing)|posix|verbose|interactive))$/,
  valued: /^([-+][abd-np-rt-z]*[oO]|--rcfile|--init-file)$/,
};

const PYTHON: Interpreter = {
  name: /^(platform-)?(python|pypy)[\d.]*[mt]?$/i,
  flags: /^-([bBdEiIOPqsSuvx]+m?|m|[WX].+)$/,
  valued: /^-[bBdEiIOPqsSuvx]*[WX]$/,
};

const INTERPRETERS: Interpreter[] = [
  SHELL,
  PYTHON,
  {
    name: /^(node|nodejs)$/,
    flags: /^--((?!eval|print)[\w-]+=.*|no-[\w-]+|expose-gc|inspect|enable-source-maps)$/,
    valued: /^(-r|--require|--import)$/,
  },
  { name: /^java$/, flags: /^-(jar|server|ea|[DX].+|javaagent:.+|-[\w-]+=.*)$/, valued: /^-(cp|classpath)$/ },
  { name: /^(perl|ruby|php|lua|luajit|tclsh)[\d.]*$/, flags: /^-([wWT]+|I.+|E[\w-]+:[\w-]+)$/ },
  { name: /^(julia|Rscript)$/, flags: /^--((?!eval|print)[\w-]+=.*|vanilla|project)$/ },
];

const LONGEST_NAME_BYTES = 48;

/** What a process can write over its command line is cut at the first character that no name has. */
const NAME = /^[\p{L}\p{N}_.+-]+(::[\w.]+)?/u;

const baseName = (path: string) => path.slice(path.lastIndexOf('/') + 1);

const nameIn = (text: string) => NAME.exec(text.replace(/^[-(@]/, ''))?.[0];

export function commandOf({ name, args: line }: Pick<Process, 'name' | 'args'>): Command {
  const isApplet = baseName(line[0] ?? '') === 'busybox' && line.length > 1;
  const [first = '', ...args] = isApplet ? line.slice(1) : line;
  const called = baseName(first).replace(/^-/, '');
  const interpreter = INTERPRETERS.find((each) => each.name.test(called));
  if (interpreter) return interpret(interpreter, { program: called, path: first, args, isScript: false });

  // The kernel's name is the surer one, but it is cut short, and the probe gives `?` for all but plain letters.
  const [path = ''] = first.split(/\s/);
  const [short, long] = [nameIn(name), nameIn(baseName(path))];
  const isWhole = isApplet || name.startsWith('?') || (short !== undefined && long?.startsWith(short));
  return { program: shortened((isWhole ? long : short) ?? 'unnamed'), path, args, isScript: false };
}

function interpret(interpreter: Interpreter, bare: Command): Command {
  const { flags, valued } = interpreter;
  const { args } = bare;
  let at = 0;
  while (flags.test(args[at] ?? '') || valued?.test(args[at] ?? '')) at += valued?.test(args[at] ?? '') ? 2 : 1;
  const joinedModule = interpreter === PYTHON ? /^-m([\w.]+)$/.exec(args[at] ?? '')?.[1] : undefined;
  const path = joinedModule ?? args[at];
  const rest = args.slice(at + 1);
  const isShell = interpreter === SHELL;

  if (path && !path.startsWith('-')) {
    const program = /^\/(dev|proc)\//.test(path) ? '' : baseName(path).replace(/[^\p{L}\p{N}_.+-]/gu, '?');
    return {
      program: shortened(program || bare.program),
      path,
      args: rest,
      isScript: true,
      shell: isShell ? 'script' : undefined,
    };
  }
  if (!isShell) return bare;
  const readsInput = path === undefined || /^-[abd-z]*s[abd-z]*$/.test(path);
  return { ...bare, args: rest, shell: readsInput ? 'input' : 'text' };
}

/** Cut by bytes, which are what a heartbeat's size is counted in. */
export function shortened(name: string): string {
  if (Buffer.byteLength(name) <= LONGEST_NAME_BYTES) return name;
  return Buffer.from(name)
    .subarray(0, LONGEST_NAME_BYTES)
    .toString()
    .replace(/\uFFFD$/, '');
}
