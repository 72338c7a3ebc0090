// What owners, operators and the cloud do while lastcall runs.

const tag = (resource, tags) => (resource.tags = { ...resource.tags, ...tags });
/** Operators name a group as often as one of its members. */
const keyOf = (resource, { flag }) => (flag && resource.group ? resource.group.id : resource.id);

/** Each gets the history, the resource that it strikes, and the event with `until` and `duration` worked out. */
export const EVENTS = {
  work({ timeline }, resource, { until }) {
    resource.become('busy');
    timeline.at(until, () => resource.condition === 'busy' && resource.become('idle'));
  },
  condition: (_, resource, { condition }) => resource.become(condition),
  reboot: (_, resource, { condition }) => resource.power === 'on' && resource.reboot(condition),
  relaunch: (_, resource, { condition }) => resource.relaunch(condition),
  replace({ world }, resource, { condition }) {
    if (resource.kind === 'host') return resource.relaunch(condition);
    if (resource.power !== 'off') resource.end('terminate');
    world.add({ ...resource, condition });
  },
  vanish: (_, resource, { flag }) => resource.power !== 'off' && resource.end(flag ? 'stop' : 'terminate'),
  join: ({ world }, resource, { condition }) => world.add({ ...resource, name: undefined, condition }),
  regroup({ world }, resource) {
    if (resource.kind !== 'instance' || resource.otherGroups.length > 0) return;
    resource.group = resource.group
      ? undefined
      : world.resources.find((it) => it.kind === 'instance' && it.group)?.group;
  },
  'change team'({ timeline }, resource) {
    resource.team = resource.team === 'ml' ? 'web' : 'ml';
    resource.movedAt = timeline.now;
  },

  protect: (_, resource) => tag(resource, { protect: true }),
  'hold tag': (_, resource, { duration, now }) => tag(resource, { holdUntil: now + duration }),
  'deadline tag': (_, resource, { duration, now }) => tag(resource, { deadline: now + duration }),
  'unreadable tag': (_, resource) => tag(resource, { unreadable: ['lastcall:deadline has no time zone'] }),
  'clear tags': (_, resource) => (resource.tags = {}),

  hold: (history, resource, event) => history.operate('hold', { target: keyOf(resource, event), for: event.duration }),
  release: (history, resource, event) => history.operate('release', { target: keyOf(resource, event) }),
  pause(history, _, { until }) {
    history.operate('pause', {});
    history.timeline.at(until, () => history.operate('resume', {}));
  },
  reap(history, resource, event) {
    history.operate('reap', { target: keyOf(resource, event), force: event.condition !== 'idle' });
  },
  /** Someone knocks now, and from then on at whatever they find down. */
  wake(history, resource, event) {
    const { timeline, scenario, stormEnds, world } = history;
    const knock = (at) => history.operate('wake', { target: keyOf(at, event), timeout: 10_000 });
    knock(resource);
    for (let at = event.now; at < stormEnds; at += scenario.interval) {
      timeline.at(at, () => world.resources.filter(({ power }) => power !== 'on').forEach(knock));
    }
  },

  event: (history, resource) => history.hint(resource),
  'extra sweep': (history) => history.sweep(),
  'missed sweeps': ({ world }, _, { until }) => (world.scheduleDownUntil = until),
  partition: ({ world }, { provider }, { until, flag }) => {
    world.partitions.set(provider, { until, as: flag ? 'hung' : 'silent' });
  },
  'mass hang'({ world }, { provider }) {
    for (const resource of world.resources) if (resource.provider === provider) resource.become('hung');
  },
  'sink outage': ({ world }, _, { until }) => (world.sinkDownUntil = until),
  'change mode'(history, _, { until, flag }) {
    history.configure({ mode: 'dry-run' });
    if (flag) history.timeline.at(until, () => history.configure({ mode: 'enforce' }));
  },
  'change policy': (history) => history.configure({ policy: 1 - history.config.choice.policy }),
};
