// The real servers that the tests run against, and how each is installed. `node test/rig/tools.js NAME...` installs
// some and prints their folders; with no name it installs all that the tests need.
import { execFileSync, fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const cache = process.env.LASTCALL_RIG_CACHE ?? join(homedir(), '.cache', 'lastcall-rig');

/** The folder that a cached tool is installed in. */
export const toolHome = (name) => join(cache, name);

const run = (command, args, options) => execFileSync(command, args, { stdio: ['ignore', 2, 2], ...options });
const succeeds = (script) => spawnSync('sh', ['-c', script], { stdio: 'ignore' }).status === 0;

let isAptUpdated = false;

const debian = (programs, packages = programs) => ({
  isDebians: true,
  present: () => programs.every((program) => succeeds(`PATH="$PATH:/usr/sbin" command -v ${program}`)),
  install() {
    if (process.getuid() !== 0) throw new Error(`run: sudo apt-get install ${packages.join(' ')}`);
    const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
    if (!isAptUpdated) run('apt-get', ['update', '-qq'], { env });
    isAptUpdated = true;
    run('apt-get', ['install', '-y', '-qq', '--no-install-recommends', ...packages], { env });
  },
});

// The marker is written last, so an interrupted install is repeated.
const cached = (installInto) => ({
  present: (name) => existsSync(join(toolHome(name), '.installed')),
  install(name) {
    rmSync(toolHome(name), { recursive: true, force: true });
    installInto(toolHome(name));
    writeFileSync(join(toolHome(name), '.installed'), '');
  },
});

// An install from before a package was added to the list is made again.
function conda(...packages) {
  const tool = cached((home) =>
    run('micromamba', ['create', '-q', '-y', '-p', home, '-c', 'conda-forge', ...packages]),
  );
  const has = (name, spec) =>
    readdirSync(join(toolHome(name), 'conda-meta')).some((file) => file.startsWith(`${spec.split(/[=<>]/)[0]}-`));
  return {
    ...tool,
    isCondas: true,
    present: (name) => tool.present(name) && packages.every((spec) => has(name, spec)),
  };
}

// Installing a daemon's package would start it on this machine, so these are only unpacked.
const unpacked = (...packages) =>
  cached((home) => {
    mkdirSync(home, { recursive: true });
    run(
      'sh',
      ['-ec', 'apt-get download -qq "$@"; for deb in *.deb; do dpkg-deb -x "$deb" .; done', 'sh', ...packages],
      {
        cwd: home,
      },
    );
  });

const npm = (...specs) => cached((home) => run('npm', ['install', '--ignore-scripts', '--prefix', home, ...specs]));

// AWS's runtime client for Node. Its own install script spends minutes building curl, so this links conda-forge's.
const lambdaRuntimeClient = cached((home) => {
  ensureTool('compiler');
  run('micromamba', ['create', '-q', '-y', '-p', home, '-c', 'conda-forge', 'libcurl']);
  run('npm', ['install', '--ignore-scripts', '--prefix', home, 'aws-lambda-ric@4.0']);
  const build = `tar -xJf deps/aws-lambda-cpp.tar.xz --warning=no-unknown-keyword -C deps
    sed 's/@[A-Z_]*@/0/' deps/src/version.cpp.in >deps/src/version.cpp
    g++ -std=c++20 -w -shared -fPIC -DAWS_LAMBDA_LOG=0 -Ideps/include -I../node-addon-api -I"$1/include" \\
      -I"$2/include" -I"$2/include/node" src/native/rapid-client.cc deps/src/runtime.cpp deps/src/logging.cpp deps/src/version.cpp \\
      "$1/lib/libcurl.so" -Wl,-rpath,"$1/lib" -o rapid-client.node`;
  run('sh', ['-ec', build, 'sh', home, ensureTool('node24')], { cwd: join(home, 'node_modules/aws-lambda-ric') });
});

const tools = {
  sshd: debian(
    ['sshd', 'ssh-keygen', 'ssh-agent', 'ip', 'ps'],
    ['openssh-server', 'openssh-client', 'iproute2', 'procps'],
  ),
  shells: debian(['fish', 'tcsh', 'zsh', 'busybox', 'mawk', 'original-awk']),
  // Debian's would become this machine's awk.
  gawk: conda('gawk'),
  terminal: debian(['tmux', 'htop', 'vim', 'curl', 'perl']),
  chromium: debian(['chromium']),
  namespaces: {
    present: () => succeeds('unshare --mount --net --pid --fork --mount-proc true'),
    install() {
      throw new Error('these tests make Linux namespaces, which takes root');
    },
  },
  moto: conda('python=3.12', 'moto=5.1', 'flask', 'flask-cors', 'jsonpath-ng', 'cfn-lint'),
  node24: conda('nodejs=24'),
  kubernetes: conda('kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd=3.4'),
  prometheus: conda('prometheus=2.34'),
  dask: conda('python=3.12', 'distributed', 'numpy'),
  jupyter: conda('python=3.12', 'jupyter_server', 'ipykernel', 'websocket-client'),
  lambda: conda('aws-lambda-runtime-interface-emulator'),
  compiler: debian(['g++', 'xz', 'unzip'], ['g++', 'xz-utils', 'unzip']),
  // Google's SDK for Python builds its clients from the API descriptions that it holds. Nothing of it is run.
  'google-sdk': cached((home) =>
    run('micromamba', ['create', '-q', '-y', '--no-deps', '-p', home, '-c', 'conda-forge', 'google-api-python-client']),
  ),
  openssl: debian(['openssl']),
  'azure-sdk': npm(
    '@azure/arm-compute@23.3',
    '@azure/arm-network@35.0',
    '@azure/arm-resourcehealth@4.0',
    '@azure/arm-locks@2.1',
    '@azure/arm-authorization@9.0',
  ),
  ric: lambdaRuntimeClient,
};

/** What `npm run test:long` adds. */
const longTools = {
  java: debian(['java'], ['default-jre-headless']),
  dynamodb: npm('amplify-dynamodb-simulator@2.9'),
};

/** Installed only on request. */
const benchmarkTools = {
  peers: conda('python=3.14', 'asyncssh', 'parallel-ssh'),
  ansible: conda('python=3.12', 'ansible-core'),
  pdsh: debian(['pdsh']),
  ray: conda('python=3.12', 'ray-default'),
  // conda-forge's build cannot load its own plugins.
  slurm: debian(['slurmd', 'slurmctld', 'sbatch'], ['slurmd', 'slurmctld', 'slurm-client']),
  jupyterhub: conda('python=3.12', 'jupyterhub-base', 'jupyter_server', 'ipykernel'),
  'code-server': conda('code-server'),
  ollama: conda('ollama=*=cpu*', 'python=3.12', 'gguf'),
  daemons: unpacked('cron', 'supervisor', 'prometheus-node-exporter', 'rsyslog', 'libestr0', 'libfastjson4'),
  // Stryker 10 needs Node 22.
  stryker: npm('@stryker-mutator/core@9.6'),
};

export const testToolNames = Object.keys({ ...tools, ...(process.env.LASTCALL_TESTS === 'long' && longTools) });

export function ensureTool(name) {
  const tool = tools[name] ?? longTools[name] ?? benchmarkTools[name];
  if (!tool.present(name)) tool.install(name);
  return toolHome(name);
}

/** Debian's packages and conda-forge's side by side, and then whatever is left. */
async function installAll() {
  const lane = (kind) =>
    fork(
      process.argv[1],
      Object.keys(tools).filter((name) => tools[name][kind]),
    );
  await Promise.all(['isDebians', 'isCondas'].map((kind) => once(lane(kind), 'exit')));
  testToolNames.forEach((name) => ensureTool(name));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  if (process.argv[2]) for (const name of process.argv.slice(2)) console.log(ensureTool(name));
  else void installAll();
}
