import { afterAll, afterEach, beforeAll, describe } from '@jest/globals';
import { startKubernetes } from '../../rig/kubernetes/cluster.ts';
import { startPrometheus } from '../../rig/prometheus.ts';
import { describeWith, inLongRun } from '../../rig/suite.ts';
import { accessScenarios } from './access.scenarios.ts';
import { contractScenarios, workloadContract } from './contract.scenarios.ts';
import { diagnosisScenarios } from './diagnosis.scenarios.ts';
import { eventScenarios } from './events.scenarios.ts';
import { evidenceScenarios } from './evidence.scenarios.ts';
import { forwardScenarios } from './forward.scenarios.ts';
import { instanceScenarios } from './instances.scenarios.ts';
import { jumpPodScenarios } from './jump-pods.scenarios.ts';
import { probeScenarios } from './probes.scenarios.ts';
import { raceScenarios } from './races.scenarios.ts';
import { sidecarScenarios } from './sidecars.scenarios.ts';
import { workloadScenarios } from './workloads.scenarios.ts';
import { rig, stopWatchdogs } from './world.ts';

// One file, so that the control plane boots once. Every watchdog in it has only the RBAC that infra/kubernetes ships.
describeWith('kubernetes')('against a real control plane', () => {
  beforeAll(async () => {
    Object.assign(rig, await startKubernetes());
    rig.enforcer = await rig.account(['rbac.yaml', 'enforce-rbac.yaml']);
  });
  afterEach(stopWatchdogs);
  afterAll(() => rig.stop());

  inLongRun(describeWith('moto'))('lastcall forward', forwardScenarios);
  describe('jump pods', jumpPodScenarios);
  describe('races and crashes', raceScenarios);
  describe('diagnosis', diagnosisScenarios);
  describe('access', accessScenarios);
  describe('events', eventScenarios);
  describeWith('prometheus')('workloads', () => {
    beforeAll(async () => void (rig.prometheus = await startPrometheus()));
    afterAll(() => rig.prometheus.stop());
    describe('pausing', workloadScenarios);
    describe('evidence and money', evidenceScenarios);
    inLongRun(describe)('the provider contract', workloadContract);
  });
  describeWith('sshd', 'namespaces')('instance pods', instanceScenarios);
  describeWith('sshd', 'namespaces')('probes', probeScenarios);
  describeWith('sshd', 'namespaces')('sidecars', sidecarScenarios);
  describeWith('sshd', 'namespaces')('the provider contract', contractScenarios);
});
