/** What `lastcall COMMAND --help` and the reference say, where the summary is not enough. */
export const HELP: Record<string, string> = {
  demo: `Starts three ssh servers on loopback, which answer with made-up readings: one busy, one idle and one that stalls. The engine, ssh client and store are the real ones. Exits with 0 only if the idle host is warned, stopped and confirmed, the busy one left alone and the third found hung.`,

  init: `Writes a dry-run config. It reads local files only, and never overwrites. The AWS profile gives an ec2 scope for GPU types in its region, the kubeconfig's context a kubernetes scope for its namespace, and each file a hosts scope. OpenSSH's usual keys, ~/.ssh/sky-key and an agent give the ssh block; a key with a passphrase is left to the agent. The first line points yaml-language-server at the config's JSON Schema.`,

  doctor: `Checks all that a sweep depends on, and gives a fix for each failure. It writes and ends nothing. Against a stack it runs in Lambda, with that role and network.

- Store: it is read, and writes are tried under a condition that fails. A pause or an overdue sweep is a warning.
- Sinks: each is checked without a message, and fails if it refused its last alert within a day.
- Permissions: EC2's by dry-run calls, except Instance Connect, and Kubernetes' by access reviews.
- ssh: one machine is probed for each owner in each account and region, namespace or jump host.
- stopCommand: its programs are looked for and sudo is asked, on up to 100 hosts. It is never run.
- It warns of a groupBy tag that nothing has, of machines that could not be ended, and of a program that keeps many quiet.`,

  status: `Shows what the last checks recorded, any pause, and each scope's breaker and last sweep. A sweep is overdue after three intervals.`,

  explain: `Shows the work that is alive, each reading beside its threshold, the timeline, money, blocks, and what happens next and when.`,

  history: `Shows the audit trail, newest first. Dry-run keeps the times of enforce, and a summary shows what it would have ended, which of those went back to work, what was due and blocked, and what onQuiet: stop would have saved and interrupted.`,

  report: `Writes what sweeps have recorded. The page loads nothing from elsewhere, covers 30 days of history, and holds owners' and programs' names. The CSV is UTF-8 with a byte-order mark. In it, an unknown amount is empty, and text that a spreadsheet would take for a formula, number or date gets an apostrophe in front.

An existing file is replaced only if its name ends in .html, .htm or .csv to match. A failure leaves it unchanged.`,

  sweep: `Checks every target once, and warns or acts where that is due. A stack sweeps a large fleet through its queue, and status then shows the verdicts.

With --watch, sweeps never overlap, and after the first only changed rows are printed; with --json, each is one whole line. A failed sweep does not stop the next. The config and host files are read again each time. While they do not load, no sweep runs, since the broken edit may have been meant to protect something.`,

  reap: `Looks at a target or group, and ends it now. It skips the windows, warning, breaker and budget, but never dry-run, a pause, protect, a hold or the audit entry. It needs --force if the target, or another in its groups, is busy, quiet, stuck or unknown. A group's name ends only the members that end with that group; the reply names the rest.

A reap that is not confirmed stays open for half an hour, or two intervals if that is longer. A new verdict, a new program, a reboot, a hold or a pause cancels it. Afterwards the policy applies as before.`,

  hold: `Keeps a target or group from being ended. Like release, pause, resume and repin, it must reach the store that the sweeps use. It is written but exits with 1 if no sweep has used that store for an hour or three intervals, whichever is longer; if --local went past a stack to an embedded store; or if the target has already ended.`,

  'wait-ready': `Waits until [NAMESPACE/]POD and its jump pod both run, or fails with the diagnosis of the one that does not. It gives up at once on a pod that has failed or is being deleted.`,

  forward: `Watches the pods of every kubernetes scope until it is interrupted, and resumes after a disconnect. With an embedded store or --local, it checks them in this process, and warns and acts as a sweep does. With a stack or a table, it puts events with the source lastcall.forwarder on deploy.eventBus, and needs no store or ssh key. It exits with 1 if the bus does not exist.`,
};
