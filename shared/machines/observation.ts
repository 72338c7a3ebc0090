import type { Sample } from '../model/observation.ts';
import type { ProbeFailure } from '../model/ssh.ts';

/** The kernel moves a terminal's times in steps, so input may be this much newer than it looks. */
export const TERMINAL_CLOCK_STEP_SECONDS = 8;

export interface Gpu {
  index: number;
  /** The share of time in which any kernel ran. */
  percent: number;
  /** The busier of its video encoder and decoder. */
  videoPercent?: number;
  memoryMiB?: number;
  /** The share of time in which its memory was read or written. */
  memoryPercent?: number;
  watts?: number;
  limitWatts?: number;
}

/** A machine with no GPU has an empty list and nothing unread. */
export interface GpuReading {
  gpus: Gpu[];
  unread?: string;
  /** Names a device that tells no utilisation, and so is judged by who holds it. */
  opaque?: string;
  /** The processes that hold a device, as far as they were found. */
  holders?: number[];
  /** Neither the driver nor the processes' open files told who they are. */
  holdersUnread?: boolean;
  /** The bytes that each process has read and written, pipes and terminals included. Read only while a GPU spins. */
  io?: Record<number, { read: number; written: number }>;
}

/** CPU time in seconds: a process's own, and that of the children that it has waited for. */
export interface CpuTime {
  own: number;
  reaped: number;
}

export interface Process {
  pid: number;
  parent: number;
  /** The process group, which the commands of one pipeline share. */
  group: number;
  /** The kernel's short name for it: at most 15 characters. */
  name: string;
  /** The start of its command line; empty if there was no room for it. It holds secrets, so it is never kept or shown. */
  args: string[];
  uid: number;
  user: string;
  /** As in proc(5): `R` runs, `S` sleeps, `T` is suspended. */
  state: string;
  hasTerminal: boolean;
  /** A copy of its parent that has not run a program of its own, such as a subshell. */
  forked: boolean;
  /** By the host's uptime. With the pid, it tells one process from every other. */
  startSeconds: number;
  cpu: CpuTime;
  /** At the start of a pair. Children that have ended since count as reaped by then. */
  earlierCpu?: CpuTime;
  /** The page faults of the children that it has waited for, so it grows whenever one ends. */
  reapedFaults: number;
  /** For a shell with a terminal: how often it has gone to sleep. At a prompt this stands still. */
  wakeups?: number;
  /** The system service that it belongs to. A `packaged` one came with a package; any other was written by hand. */
  unit?: { name: string; packaged: boolean };
}

export interface ListeningPort {
  port: number;
  uid: number;
  /** From other machines: open, or closed within the last minute. */
  remoteConnections: number;
  /** Who is connected from this machine, as through a forwarded port. */
  localUids: number[];
}

/** What is alive on a machine. */
export interface Running {
  /** Without the kernel's threads and those that have ended. */
  processes: Process[];
  /** Why `processes` may not be all of them. */
  unread?: string;
  /** The host's uptime when they were listed, and at the start of a pair. */
  uptimeSeconds?: number;
  earlierUptimeSeconds?: number;
  /** The CPU time of the kernel's threads together, likewise. */
  kernelCpuSeconds?: number;
  earlierKernelCpuSeconds?: number;
  /** The last `beforeStop` of this boot, once it has ended. Its times are by the host's uptime. */
  endedHook?: { startSeconds: number; endSeconds: number; cpuSeconds: number };
  /** TCP only. Absent when they could not be read. */
  ports?: ListeningPort[];
  /** The port that this probe came in by. */
  sshPort?: number;
  /** Since boot. Absent unless the machine is set to forward. */
  forwardedPackets?: number;
  /** What clients have mounted with NFS version 3, which keeps no connection open. */
  nfsMounts?: number;
  /** Only root is told of other users'. */
  hasAtJob?: boolean;
  /** Hand-written services that have failed and wait for systemd to start them again. */
  restartingUnits?: string[];
}

/** What an application says of itself. It covers exactly `pids`: their children are judged by themselves. */
export interface Testimony {
  /** `in-use` makes the machine busy; `unused` makes them background, whatever they hold; the other two leave them work. */
  state: 'in-use' | 'unused' | 'holding' | 'unasked';
  pids: number[];
  /** One plain sentence, with no secret in it. */
  text: string;
  /** The name that its processes go by in the list of work, in place of their own. */
  program?: string;
  /** For `unused`: what is lost when the machine ends. */
  closes?: string;
  /** For `unused`: they may run a user's code unseen, as in a kernel's thread, so their CPU time still counts. */
  cpuCounts?: boolean;
  /** Where it listens. It answers for connections to these, so an open tab is not taken for a client. */
  ports?: number[];
}

export interface KeepFile {
  user: string;
  /** When, in seconds by the host's clock. No file can be dated later than its last change. */
  touched: number;
  ageSeconds: number;
  /** Its first line that is no comment. Absent if it is too long, or closed to the login. It is never kept or shown. */
  text?: string;
}

export interface MachineObservation {
  kind: 'machine';
  /** Oldest first: one, a pair, or what arrived before the failure. */
  samples: Sample[];
  /** Absent when the probe did not get that far. */
  gpu?: GpuReading;
  /** Likewise. */
  running?: Running;
  /** Likewise. `unread` if there are some, and they could not be listed. */
  keepFiles?: KeepFile[] | 'unread';
  /** What each application that was asked said, by its pid, in lines that only its witness can read. */
  answers?: Record<string, string>;
  /** What the look itself cost the machine: before the first sample, and from then on. */
  ownCpuSeconds?: { login: number; script: number };
  /** A pod's cgroup keeps no disk counters, so these are its node's: they can show that it is quiet, never that it is busy. */
  disksAreShared?: boolean;
  /** Likewise for the traffic of a pod on its node's network. */
  networkIsShared?: boolean;
  /** By name, the other containers of a pod that may hold work. A probe sees only one. */
  containers?: Record<string, MachineObservation>;
  /** The id that the machine's firmware gives it, on EC2's Nitro instances. */
  instanceId?: string;
  /** The cloud that it runs on, if that goes on billing for a machine that has powered itself off. */
  cloud?: string;
  /** What would be run on it to end it. Only a static host has one. */
  stop?: { command: string; endsBill?: boolean };
  failure?: ProbeFailure;
  /** A second source that says the machine is unwell: an impaired status check, a NotReady node. */
  witness?: string;
  /** Its ssh server spoke, so the machine is on, whatever failed afterwards. */
  greeted?: boolean;
  /** The key that the host presented, if it was accepted. */
  hostKey?: string;
}
