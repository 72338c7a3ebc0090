# The published interface, which contract.test.ts holds every release to. Lines are only ever added.

# A flag that ends in = takes a value.
flags: -c= --config= --json --local --stack= -v --verbose

commands:
  demo:
  init [FILE]:
  doctor: --scope=
  scan: --scope= --limit= --cursor=
  status: --scope= --limit= --cursor=
  explain TARGET:
  history [TARGET]: --since= --until= --scope= --team= --owner= --limit= --cursor=
  report: --html= --csv= --scope= --since= --until= --team= --owner=
  sweep: --watch
  start: --watch
  reap TARGET: --force --action= --reason=
  wake TARGET: --wait --timeout= --reason=
  connect NAME PORT: --public --timeout=
  repin TARGET:
  hold TARGET: --for= --reason=
  release TARGET: --reason=
  pause: --for= --reason= --scope=
  resume: --reason= --scope=
  wait-ready POD: --timeout=
  forward: --bus=
  deploy: --check --policy --force --out=
  package: --out=
  undeploy:

scripts: build start test lint typecheck format docs bench simulate simulate:guards mutate package deploy undeploy

# Each command with the least and with the most that it takes.
payloads:
  - { command: sweep }
  - { command: scan }
  - { command: scan, scope: lab, limit: 10, cursor: next }
  - { command: status }
  - { command: status, scope: lab, timelines: true, limit: 10, cursor: next }
  - { command: explain, target: i-0abc }
  - { command: history }
  - { command: history, target: i-0abc, since: 7d, limit: 10, cursor: next }
  - { command: history, since: '2030-01-01', until: 1d, scope: lab, team: vision, owner: ops }
  - { command: report }
  - { command: report, since: 7d, until: '2030-01-31', scope: lab, team: vision, owner: ops }
  - { command: hold, target: i-0abc, for: 8h }
  - { command: hold, target: i-0abc, for: 8h, by: ops, reason: download }
  - { command: release, target: i-0abc }
  - { command: release, target: i-0abc, by: ops, reason: done }
  - { command: pause }
  - { command: pause, for: 2h, by: ops, reason: network work }
  - { command: resume }
  - { command: resume, by: ops, reason: done }
  - { command: reap, target: i-0abc }
  - { command: reap, target: i-0abc, action: stop }
  - { command: reap, target: i-0abc, force: true, action: terminate, by: ops }
  - { command: repin, target: gpu1 }
  - { command: repin, target: gpu1, by: ops }
  - { command: wait-ready, target: sky-head }
  - { command: wait-ready, target: sky-head, timeout: 2m }
  - { command: doctor }
  - { command: doctor, scope: lab }

# Under each path, its keys (! if always present) or its choices (=).
reply:
  '.': command! targets! errors! refused store message details paused scopes history dryRun coverage commonWork findings money next
  targets[]: id! name! label team alias scope! kind! verdict! reasons! cause step! blockedBy! blocks! since observedAt owner group place orchestrator heldUntil intent trouble goneAt readings timeline money work moreWork closes
  targets[].work[]: program! user! since!
  targets[].verdict: =quiet =stuck =busy =idle =hung =pending =orphaned =unknown
  targets[].step: =watching =warned =acting =confirmed
  targets[].blocks[]: code! message!
  targets[].intent: cause! action dueAt warnAt actAt
  targets[].readings[]: signal! value! busyAbove! unit!
  targets[].timeline[]: at! verdict!
  targets[].timeline[].verdict: =busy =idle =hung =pending =orphaned =unknown
  targets[].money: hourly source pricedAt whyUnknown perDay quietPerDay stuckPerDay wastedSeconds! wasted savesHourly stillBills
  errors[]: scope! message!
  refused[]: scope! message!
  paused: since! until by reason
  scopes[]: name! mode! sweptAt overdue breaker
  history[]: at! event! scope target name group owner cause action blockedBy verdict reasons! by savesHourly stillBills
  dryRun: from! complete! wouldWarn! wouldAct! wouldHaveInterrupted! interrupted! blocked! onQuietStop regrets! returns!
  dryRun.returns[]: name! label at! gapSeconds regret!
  dryRun.blocked[]: cause! code! count! examples!
  dryRun.onQuietStop: stops! savedSeconds! saved! wokeUp! woke! unstoppable!
  savings: since! until! recordedSince final! total! days! teams! owners! scopes!
  savings.total: name stops! saved! stillBilled! wasted! blocked!
  savings.total.saved: dollars hours! unpricedHours!
  arming[]: scope! mode! idleAfter! options! recommended advice!
  arming[].options[]: idleAfter! stops! regrets! saved!
  commonWork: programs! listed! line!
  coverage: listed! seen! unseen! failedScopes!
  coverage.unseen[]: cause! count! examples!
  findings[]: scope check! state! message! fix
  findings[].state: =ok =failed =warning
  money: perDay! quietPerDay! stuckPerDay! wasted! savesHourly! wouldSaveHourly!
  money.perDay: dollars targets! unpriced!
  money.wasted: dollars targets! unpriced!
  money.savesHourly: dollars targets! unpriced!
  money.wouldSaveHourly: dollars targets! unpriced!

config:
  '.': scopes interval store stack policy ssh alerts deadManUrl deploy
  scopes[]: ec2 hosts kubernetes dask name mode groupBy teamBy hourlyCost policy ssh
  scopes[].ec2: regions tags instanceTypes address instanceConnect roleArn externalId forceStopAfter
  scopes[].ec2.address: =private =public =ipv6
  scopes[].hosts: list file stopCommand
  scopes[].hosts.list[]: host user port identityFile jump aliases tags protect hold-until deadline idle-after progress-file owner hourlyCost
  scopes[].hosts.list[].jump: host user port identityFile
  scopes[].hosts.list[].jump[]: host user port identityFile
  scopes[].kubernetes: context namespaces eks server certificateAuthority token jumpPods instances
  scopes[].kubernetes.eks: name region roleArn externalId
  scopes[].kubernetes.jumpPods: selector
  scopes[].kubernetes.instances: selector probe jumpPod jumpUser container
  scopes[].kubernetes.instances.probe: =port-forward =jump-pod =exec
  scopes[].dask: context namespaces eks server certificateAuthority token clusters minWorkers
  scopes[].dask.eks: name region roleArn externalId
  scopes[].mode: =dry-run =enforce
  scopes[].policy: idleAfter hungAfter pendingAfter maxAge reviewAfter warnFor bootGrace sessionGrace onIdle onHung onExpired onPending ifCannotStop localDisks maxActionsPerHour busyAbove
  scopes[].policy.onIdle: =alert =stop =terminate
  scopes[].policy.onHung: =alert =stop =terminate
  scopes[].policy.onExpired: =alert =stop =terminate
  scopes[].policy.onPending: =alert =stop =terminate
  scopes[].policy.ifCannotStop: =alert =terminate
  scopes[].policy.localDisks: =keep =discard
  scopes[].policy.busyAbove: cpuCores gpuPercent networkKBps diskKBps
  scopes[].ssh: user identityFile passphrase agent port timeout jump knownHostsFile configFile warnTerminals
  scopes[].ssh.jump: host user port identityFile
  scopes[].ssh.jump[]: host user port identityFile
  store: path table
  policy: idleAfter hungAfter pendingAfter maxAge reviewAfter warnFor bootGrace sessionGrace onIdle onHung onExpired onPending ifCannotStop localDisks maxActionsPerHour busyAbove
  policy.onIdle: =alert =stop =terminate
  policy.onHung: =alert =stop =terminate
  policy.onExpired: =alert =stop =terminate
  policy.onPending: =alert =stop =terminate
  policy.ifCannotStop: =alert =terminate
  policy.localDisks: =keep =discard
  policy.busyAbove: cpuCores gpuPercent networkKBps diskKBps
  ssh: user identityFile passphrase agent port timeout jump knownHostsFile configFile warnTerminals
  ssh.jump: host user port identityFile
  ssh.jump[]: host user port identityFile
  alerts: webhook topic bus owners teams
  alerts.owners.*: webhook topic
  deploy: region vpc alarmEmail alarmTopic eventBus checkConcurrency memoryMB logRetentionDays
  deploy.vpc: subnetIds securityGroupIds ipv6

# The tags and annotations of one target.
settings: protect hold-until deadline idle-after progress-file owner ssh-user ssh-port

# The words of `blockedBy` and of `targets[].kind`, which the reply's schema leaves open.
blocks: dry-run pause protect hold unreadable-setting breaker budget boot-grace undelivered-warning alert-only group min-workers relaunch local-disks cannot-stop termination-protection controller finalizer unsupported
kinds: instance host pod jump worker scheduler

# Of `report --csv`, in order, since a spreadsheet knows a column by its place.
columns: name alias scope owner group place kind verdict since_utc step estimated_usd_per_hour price_source estimated_usd_burnt_per_day wasted_hours estimated_usd_wasted action action_utc estimated_usd_saved_per_hour still_bills blocked_by reasons observed_utc id

# What others put on the bus, such as a forwarder of an earlier release, and the name that each must be read as.
events:
  - event: { source: lastcall.forwarder, detail: { hints: [{ kind: pod, cluster: prod, namespace: ml, name: head }] } }
    names: { namespace: ml, name: head }
  - event: { source: exporter, detail: { involvedObject: { kind: Pod, namespace: ml, name: head } } }
    names: { namespace: ml, name: head }
