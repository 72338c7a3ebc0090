// Quiet EC2 instances that exist only as a function of their number, so that the stand-in itself holds no memory.
import { assess } from '../../rig/assess.ts';
import { createHash } from 'node:crypto';
import { parseConfig } from '../../../shared/config/load.ts';
import { targetIdOf } from '../../../shared/providers/vm/vm.ts';
import { providerDefinitions } from '../../../shared/providers/registry.ts';
import { log } from './job.ts';

const PAGE_SIZE = 250;

const hash = (text, encoding) => createHash('sha256').update(text).digest(encoding);

/** `model` is a target that the real provider made. Every part that differs between real instances differs here. */
function instance(model, n) {
  const noise = hash(`instance ${n}`, 'hex');
  const [name, volume] = [`i-0${noise.slice(0, 16)}`, `vol-0${noise.slice(16, 32)}`];
  const startedAt = model.startedAt - (parseInt(noise.slice(32, 37), 16) + 1) * 1000;
  return {
    ...model,
    id: targetIdOf('ec2', { region: model.detail.region, id: name }),
    name,
    aliases: [`train-${noise.slice(40, 52)}`],
    life: new Date(startedAt).toISOString(),
    startedAt,
    stillBills: model.stillBills.map((text) => text.replace(/vol-\w+/, volume)),
    holdCommand: model.holdCommand.replace(model.name, name),
    detail: { ...model.detail, address: `10.${n >> 16}.${(n >> 8) & 255}.${n & 255}` },
  };
}

function observation({ target, pair }, now) {
  const noise = hash(target.id, 'hex');
  const base = (at) => parseInt(noise.slice(at, at + 9), 16);
  const sampleAt = (instant) => {
    const up = Math.round((instant - target.startedAt) / 10) / 100;
    return {
      bootId: noise.slice(0, 32).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
      uptimeSeconds: up,
      cpuSeconds: Math.round(base(32) / 1e4 + up) / 100,
      networkBytes: { ens5: base(36) + Math.round(up * 300) },
      diskBytes: { nvme0n1: base(44) + Math.round(up * 4000), nvme1n1: base(52) },
      sessionIdleSeconds: [],
    };
  };
  return {
    kind: 'machine',
    running: { processes: [], ports: [] },
    samples: pair ? [sampleAt(now - 1000), sampleAt(now)] : [sampleAt(now)],
    gpu: { gpus: [{ index: 0, percent: 0, memoryMiB: 0 }] },
    ownCpuSeconds: { login: 0.03, script: 0.01 },
    hostKey: `ssh-ed25519 SHA256:${hash(target.name, 'base64').slice(0, -1)}`,
  };
}

export function standInEngine({ model, count }, store) {
  const provider = {
    key: 'ec2',
    timing: { observe: 15_000, act: 15_000 },
    matches: () => true,
    async list(cursor = '0') {
      const [start, end] = [Number(cursor), Math.min(Number(cursor) + PAGE_SIZE, count)];
      const targets = Array.from({ length: end - start }, (_, n) => instance(model, start + n));
      return { targets, cursor: end < count ? String(end) : undefined };
    },
    assess,
    observe: async (looks, { clock }) => new Map(looks.map((look) => [look.target.id, observation(look, clock.now())])),
  };
  const scopes = [{ name: 'gpu-dev', mode: 'enforce', ec2: { regions: [model.detail.region] } }];
  const [{ settings }] = parseConfig(JSON.stringify({ scopes }), 'lastcall.yml', providerDefinitions).scopes;
  const send = ({ summary }) => Promise.reject(new Error(`a quiet fleet raised an alert: ${summary}`));
  return { scopes: [{ ...settings, provider }], store, alerts: { send }, log, command: 'lastcall' };
}
