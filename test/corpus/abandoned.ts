// Machines that must be stopped, since no job would be interrupted.
import { startCodeServer } from '../rig/applications/code-server.ts';
import { startJupyter } from '../rig/applications/jupyter.ts';
import { startOllama } from '../rig/applications/ollama.ts';
import { startRay } from '../rig/applications/ray.ts';
import { startSlurm } from '../rig/applications/slurm.ts';
import { startDstack, startSkyPilot, startTgi, startTriton, startVllm } from '../rig/applications/stand-ins.ts';
import { GPU } from '../rig/nvidia-smi.ts';
import { until } from '../rig/wait.ts';
import { startCron, startNodeExporter, startRsyslog, startSupervisord } from './daemons.ts';
import { NEAR } from './host.ts';
import { startContainer, startHotAgent } from './jobs.ts';

const SYSTEMD = [
  '/lib/systemd/systemd-journald',
  '/lib/systemd/systemd-udevd',
  '/lib/systemd/systemd-networkd',
  '/lib/systemd/systemd-resolved',
  '/lib/systemd/systemd-logind',
  '/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation --syslog-only',
  '/usr/sbin/chronyd -F 1',
  '/sbin/agetty --noclear tty1 linux',
];

const UBUNTU = [
  '/sbin/multipathd -d -s',
  '/usr/sbin/acpid',
  '/usr/sbin/irqbalance --foreground',
  '/usr/lib/snapd/snapd',
  '/usr/libexec/polkitd --no-debug',
  '/usr/bin/python3 /usr/bin/networkd-dispatcher --run-startup-triggers',
  '/usr/bin/python3 /usr/share/unattended-upgrades/unattended-upgrade-shutdown --wait-for-signal',
];

const image = (what, agents) => ({
  what,
  standIn: 'all but cron, rsyslog',
  tools: ['daemons'],
  runs: [/^cron -f/m, /^rsyslogd/m, /systemd-journald/],
  start(host) {
    startCron(host);
    startRsyslog(host);
    for (const line of [...SYSTEMD, ...agents]) host.start(host.standIn(line));
  },
});

const unasked = (start, runs, rest) => ({
  what: 'an inference server has a model loaded and no request',
  runs,
  start: async ({ machine }) => void (await (await start(machine)).infer()),
  ...rest,
});

const SCRAPES = `import http.client, time
while True:
    try:
        connection = http.client.HTTPConnection('${NEAR}', 9100)
        while True: connection.request('GET', '/metrics'); connection.getresponse().read(); open('scraped', 'w'); time.sleep(2)
    except OSError: time.sleep(0.2)
`;

export default {
  empty: { what: 'nothing but sshd', quick: true, runs: /sshd/, start() {} },
  'image-ec2': image("Ubuntu's GPU image on EC2, with its agents", [
    ...UBUNTU,
    '/snap/amazon-ssm-agent/9881/amazon-ssm-agent',
    '/snap/amazon-ssm-agent/9881/ssm-agent-worker',
    '/opt/aws/amazon-cloudwatch-agent/bin/amazon-cloudwatch-agent -config amazon-cloudwatch-agent.toml',
    '/usr/bin/nvidia-persistenced --user nvidia-persistenced',
    '/usr/bin/nv-fabricmanager -c /usr/share/nvidia/nvswitch/fabricmanager.cfg',
    '/usr/bin/nv-hostengine -n --service-account nvidia-dcgm',
    '/usr/bin/containerd',
    '/usr/bin/dockerd -H fd://',
  ]),
  'image-gce': image('Debian on Compute Engine, with its agents', [
    '/usr/bin/google_guest_agent',
    '/usr/bin/google_osconfig_agent',
    '/opt/google-cloud-ops-agent/subagents/opentelemetry-collector/otelopscol --config=otel.yaml',
    '/opt/google-cloud-ops-agent/subagents/fluent-bit/bin/fluent-bit --config fluent_bit_main.conf',
    '/usr/sbin/haveged --Foreground --verbose=1',
    '/usr/sbin/exim4 -bd -q30m',
  ]),
  'image-azure': image('Ubuntu on Azure, with its agents', [
    ...UBUNTU,
    '/usr/bin/python3 -u /usr/sbin/waagent -daemon',
    'python3 -u bin/WALinuxAgent-2.12.0.2-py3.9.egg -run-exthandlers',
    '/usr/lib/linux-tools/6.8.0-1021-azure/hv_kvp_daemon -n',
    '/opt/microsoft/azuremonitoragent/bin/mdsd -A -c /etc/opt/microsoft/azuremonitoragent/mdsd.xml',
  ]),
  'hot-agent': {
    what: 'a security agent uses a whole core',
    standIn: 'the agent',
    last: true,
    quick: true,
    runs: /^\/opt\/CrowdStrike/m,
    start: (host) => startHotAgent(host, '/opt/CrowdStrike/falcon-sensor'),
  },
  'node-exporter': {
    what: 'node-exporter, scraped from another machine',
    tools: ['daemons'],
    runs: /^prometheus-node-exporter/m,
    async start(host) {
      startNodeExporter(host);
      host.farAway(SCRAPES);
      await until('a scrape', () => host.run('ls scraped'));
    },
  },
  'tmux-viewers': {
    what: 'tmux with shells, htop, `watch nvidia-smi` and `tail -f`',
    standIn: 'GPU',
    quick: true,
    runs: [/^htop/m, /^watch nvidia-smi/m, /^tail -f log/m],
    async start(host) {
      host.gpu();
      for (const line of ['', 'ls', 'htop', 'watch nvidia-smi', 'tail -f log']) await host.type(line);
    },
  },
  'job-finished': {
    what: 'a job under tmux has ended, and `less` shows its log',
    runs: /^less result/m,
    start: async (host) => void (await host.type(`${host.script('job.py', 'print(1)')} >result; less result`)),
  },
  'notebook-idle': {
    what: 'Jupyter with idle kernels, one on the GPU, and a tab open',
    standIn: 'GPU, the browser',
    runs: /ipykernel[^]*ipykernel/,
    async start(host) {
      const jupyter = await startJupyter(host.machine);
      const [plain, holder] = await Promise.all([jupyter.startKernel(), jupyter.startKernel()]);
      host.gpu(GPU.loaded, `kernel-${holder.id}`);
      await plain.openTab();
    },
  },
  'ray-idle': {
    what: 'a Ray node whose job is over',
    tools: ['ray'],
    runs: /raylet/,
    start: async ({ machine }) => void (await (await startRay(machine)).runTask()),
  },
  'slurm-idle': {
    what: 'a Slurm node with no job',
    tools: ['slurm'],
    runs: /^slurmd/m,
    start: async ({ machine }) => void (await startSlurm(machine)),
  },
  'skypilot-idle': {
    what: 'a SkyPilot node whose job is over',
    standIn: 'SkyPilot',
    runs: /skylet/,
    start: async ({ machine }) => void (await (await startSkyPilot(machine)).addJob('SUCCEEDED')),
  },
  'dstack-idle': {
    what: 'a dstack node with no job',
    standIn: 'dstack',
    runs: /dstack-shim/,
    start: async ({ machine }) => void (await startDstack(machine)),
  },
  'ollama-idle': unasked(startOllama, /^ollama serve/m, { tools: ['ollama'] }),
  'vllm-idle': unasked(startVllm, /vllm serve/, { standIn: 'vLLM', quick: true }),
  'tgi-idle': unasked(startTgi, /text-generation-router/, { standIn: 'TGI' }),
  'triton-idle': unasked(startTriton, /tritonserver/, { standIn: 'Triton' }),
  'editor-gone': {
    what: 'code-server, after the editor has gone',
    tools: ['code-server'],
    runs: /code-server/,
    async start({ machine }) {
      (await (await startCodeServer(machine)).openTab()).close();
    },
  },
  'container-asleep': {
    what: 'a container kept alive by `sleep infinity`',
    standIn: 'Docker',
    quick: true,
    runs: /^sleep infinity/m,
    start: (host) => startContainer(host, 'sleep infinity'),
  },
  'container-loop': {
    what: 'a container kept alive by `while true; do sleep 30; done`',
    standIn: 'Docker',
    runs: /^sleep 30/m,
    start: (host) => startContainer(host, "/bin/bash -c 'while true; do sleep 30; done'"),
  },
  'supervisord-empty': {
    what: 'supervisord keeps only `tail -f /dev/null` going',
    tools: ['daemons'],
    runs: /tail -f \/dev\/null/,
    start: (host) => startSupervisord(host, 'tail -f /dev/null'),
  },
  'gpu-waking': {
    what: 'a GPU with no process reads 97% as it wakes',
    standIn: 'GPU',
    quick: true,
    runs: /sshd/,
    start: (host) => host.gpu(GPU.waking),
  },
  'gpu-missing': {
    what: 'a GPU image on a machine with no GPU',
    standIn: 'nvidia-smi',
    runs: /sshd/,
    start(host) {
      host.hardware('sys/bus/pci/devices/0000:00:05.0/vendor', '0x1d0f\n');
      host.hardware('sys/bus/pci/devices/0000:00:05.0/class', '0x020000\n');
      const output = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n";
      host.machine.nvidiaSmi({ output, exitStatus: 9 });
    },
  },
};
