// What is true of the fleet. The engine learns of it only through the stand-in providers.

const SHAPES = {
  instance: { provider: 'ec2', kind: 'instance' },
  cluster: { provider: 'ec2', kind: 'instance', grouped: true },
  /** A cluster whose members are each tagged with a job of their own, or with none. */
  jobs: { provider: 'ec2', kind: 'instance', grouped: true },
  host: { provider: 'hosts', kind: 'host' },
  rack: { provider: 'hosts', kind: 'host', grouped: true },
  pod: { provider: 'kubernetes', kind: 'pod' },
  'pod cluster': { provider: 'kubernetes', kind: 'pod', grouped: true },
  jump: { provider: 'kubernetes', kind: 'jump' },
  pool: { provider: 'dask', kind: 'worker', grouped: true },
};

const QUIRKS = {
  instance: ['slow', 'needs resuming', 'ignores calls', 'termination-protection', 'cannot-stop', 'local-disks'],
  host: ['slow', 'ignores calls'],
  pod: ['slow', 'ignores calls'],
  jump: ['slow', 'ignores calls'],
  worker: ['slow', 'needs resuming', 'ignores calls'],
};

/**
 * What a perfect observer would conclude from each condition. `stranded` is pending or orphaned, where a kind can be.
 * A `slow` machine works, and answers only a patient look.
 */
const MACHINE = {
  ...{ idle: 'idle', busy: 'busy', quiet: 'quiet', stuck: 'stuck', slow: 'busy', hung: 'hung' },
  ...{ silent: 'unknown', refused: 'unknown', stranded: 'idle' },
};
export const ANSWERING = ['idle', 'busy', 'quiet', 'stuck'];
const ONLY_OF_MACHINES = ['quiet', 'stuck', 'slow'];
const VERDICTS = {
  instance: MACHINE,
  host: MACHINE,
  pod: { ...MACHINE, stranded: 'pending' },
  jump: { ...MACHINE, idle: 'orphaned', hung: 'pending', stranded: 'pending' },
  worker: { ...MACHINE, hung: 'unknown', stranded: 'orphaned' },
};

export const isMachine = ({ kind }) => kind === 'instance' || kind === 'host' || kind === 'pod';

export const groupIdsOf = ({ group, otherGroups }) => [group ?? [], otherGroups].flat().map(({ id }) => id);

export class Resource {
  /** `on`, `ending` or `off`. */
  power = 'on';
  team = 'ml';
  tags = {};
  /** Each counts up: a start by the provider, and any boot. */
  launch = 1;
  boot = 1;
  /** The stretches of work in this boot. */
  work = [];
  endedAt = 0;
  otherGroups = [];
  /** Every run of `beforeStop`. */
  hooks = [];

  constructor(timeline, traits, age) {
    Object.assign(this, traits);
    this.timeline = timeline;
    this.id = `${this.provider}:${this.serial}`;
    this.quirk = QUIRKS[this.kind].includes(traits.quirk) ? traits.quirk : 'none';
    this.launchedAt = this.bootedAt = timeline.now - age;
    this.become(traits.condition);
  }

  /** As its provider lists it. A static host's never changes, and a pod's includes its container. */
  get life() {
    if (this.kind === 'host') return 'static';
    return this.kind === 'pod' ? `${this.launch}.${this.boot}` : `${this.launch}`;
  }

  /** A host is in the config whatever its power, and a retired worker's pod stays until it is deleted. */
  get isListed() {
    return this.power === 'on' || this.kind === 'host' || (this.kind === 'worker' && this.power === 'ending');
  }

  verdictIn(condition = this.condition) {
    return VERDICTS[this.kind][condition];
  }

  become(wanted) {
    const { now } = this.timeline;
    const condition = !isMachine(this) && ONLY_OF_MACHINES.includes(wanted) ? 'busy' : wanted;
    if (this.conditionSince !== undefined && condition === this.condition) return;
    if (this.work.at(-1)?.to === Infinity) this.work.at(-1).to = now;
    if (condition === 'busy' || condition === 'slow') this.work.push({ from: now, to: Infinity });
    this.condition = condition;
    this.conditionSince = now;
  }

  busySecondsAt(instant) {
    return this.work.reduce((sum, { from, to }) => sum + Math.max(0, Math.min(to, instant) - from), 0) / 1000;
  }

  reboot(condition) {
    this.boot++;
    this.bootedAt = this.timeline.now;
    this.work = [];
    this.conditionSince = undefined;
    this.become(condition);
  }

  /** The same id and address in a new life: a stopped instance is started, a pod is made again under its name. */
  relaunch(condition) {
    this.power = 'on';
    this.endingBy = undefined;
    this.launch++;
    this.launchedAt = this.timeline.now;
    this.reboot(condition);
  }

  /** `how` is the action whose end state it is in. */
  end(how = this.endingBy) {
    this.power = 'off';
    this.endedBy = how;
    this.endedAt = this.timeline.now;
  }
}

export class World {
  resources = [];
  byId = new Map();
  /** By provider: until when its targets cannot be reached, and how that looks. */
  partitions = new Map();
  sinkDownUntil = 0;
  scheduleDownUntil = 0;

  constructor(timeline, { units, interval }) {
    this.timeline = timeline;
    for (const [index, { shape, members, size, keep }] of units.entries()) {
      const { grouped, ...traits } = SHAPES[shape];
      const name = `${shape.replace(' ', '-')}${index}`;
      const group = grouped && { id: `group:${name}`, name, pool: shape === 'pool' ? { keep } : undefined };
      const fleet = shape === 'cluster' ? { id: `fleet:${name}`, command: `sky down ${name}` } : undefined;
      for (const [place, member] of members.slice(0, grouped ? size : 1).entries()) {
        const own = [{ id: `group:job${index}`, name: `job${index}` }, group, undefined][(place + keep) % 3];
        const groups = shape === 'jobs' && own !== group ? { group: own, otherGroups: [group] } : { group };
        this.add({ ...traits, ...member, ...groups, fleet }, (1 + 2 * index) * interval);
      }
    }
  }

  add({ provider, kind, group, otherGroups = [], owner, fleet, quirk, signal, condition, name }, age = 0) {
    const serial = `${kind}${this.resources.length}`;
    const traits = {
      provider,
      kind,
      group,
      otherGroups,
      owner,
      fleet,
      quirk,
      signal,
      condition,
      serial,
      name: name ?? serial,
    };
    const resource = new Resource(this.timeline, traits, age);
    this.resources.push(resource);
    this.byId.set(resource.id, resource);
    return resource;
  }

  membersOf(group) {
    return this.resources.filter((resource) => groupIdsOf(resource).includes(group.id) && resource.isListed);
  }

  /** Itself, and whatever listed it shares a group with, however indirectly. */
  relativesOf(resource) {
    const found = new Set([resource]);
    for (const each of found) for (const id of groupIdsOf(each)) for (const it of this.membersOf({ id })) found.add(it);
    return [...found];
  }

  /** Its condition as it appears from where lastcall runs. */
  appearanceOf(resource) {
    if (resource.power === 'off') return 'silent';
    if (resource.power === 'ending') return 'hung';
    const partition = this.partitions.get(resource.provider);
    const isCutOff = partition?.until > this.timeline.now && !['pending', 'orphaned'].includes(resource.verdictIn());
    return isCutOff && resource.kind !== 'jump' ? partition.as : resource.condition;
  }
}
