import type { z } from 'zod';
import type { Process, Running } from '../observation.ts';
import type { Lines } from '../probe/blocks.ts';

type Forms = Record<string, z.ZodType>;

/** One running application, and what it said. */
interface Application<F extends Forms> {
  process: Process;
  answer: Lines<F>;
  running: Running;
  /** Everything under a process, at any depth. */
  under: (process: Process) => Process[];
}

export interface Statement {
  /** What it is doing now, as the end of a sentence that starts with its name. It makes the machine busy. */
  doing?: string;
  /** What it holds that should not be ended unasked, likewise. It stays work. */
  holding?: string;
  /** Its other processes. Whatever is left out, such as a job that it started, is judged by itself. */
  parts?: Process[];
  /** Those of its processes that could be computing without its knowing, so that their CPU time still counts. */
  computing?: Process[];
  closes?: string;
  /** Values that change when it is used, and at no other time. */
  counters?: (string | number)[];
  /** The bytes that its open connections have received, and how many a second they receive with nobody there. */
  traffic?: { bytes: number; idleRate: number };
}

/** Asks one kind of application whether it is in use. */
export interface Witness<F extends Forms = Forms> {
  /** Lower-case letters. */
  id: string;
  name: string;
  /** For the reference: how it is asked, and what counts as use. */
  about: string;
  /** Matches the command line of the process to ask, with spaces between its arguments. awk reads it too. */
  command: string;
  /** With `ask`: its command line holds one of these words. A machine that has none is spared the search for `command`. */
  clues?: string[];
  /** Shell that prints its answer, with the helpers of script/witnesses.sh. Without it, the process list is the answer. */
  ask?: string;
  /** The lines of the answer, by their first word. */
  forms: F;
  /** What a change in its counters means: `${name} ${used} since the last check`. */
  used?: string;
  /** It has a table of jobs, which shows at first sight that there are none. Counters need two looks. */
  knowsItsJobs?: boolean;
  /** Gives nothing if the answer lacks what it takes to tell. */
  judge(hearing: Application<F>): Statement | undefined;
}

/** Lets `judge` take its answer's type from `forms`. */
export const witness = <F extends Forms>(definition: Witness<F>): Witness<F> => definition;

/** A `command` for programs of these names, run by themselves, or as a script or module of Python or Node. */
export const program = (names: string): string => `^([^ ]*(python|node)[^ /]* (-[^ ]+ )*)?([^ ]*/)?(${names})( |$)`;

/** A process that renames itself pads the rest of its command line, which is then cut short. */
export const commandLine = ({ args }: Process): string =>
  args
    .join(' ')
    .replace(/ \.\.\.$/, '')
    .trimEnd();

export const runs = (command: RegExp) => (process: Process) => command.test(commandLine(process));
