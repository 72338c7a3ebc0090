// What more than one kind of workload is made from.
import { shellWord } from '../../shared/model/text.ts';
import { FAR } from './host.ts';

/** Python for a job that has nothing to do yet. */
export const WAITS = 'import time\nwhile True: time.sleep(30)\n';

const WEB_SERVER = `
import http.server, time
class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b'pending')
        while self.path == '/data.tar': self.wfile.write(bytes(6000)); time.sleep(0.1)
http.server.ThreadingHTTPServer(('', 80), Pages).serve_forever()
`;

/** Another machine, with an API at `/status` and an endless `/data.tar` at 60 KB/s. */
export function startWebServer(host) {
  host.farAway(WEB_SERVER);
  return host.answers(`${FAR}/status`);
}

/** Docker cannot run without cgroups, so its daemons are stand-ins. The container has a real pid namespace. */
export function startContainer(host, entry) {
  host.start(host.standIn('/usr/bin/containerd'));
  host.start(host.standIn('/usr/bin/dockerd -H fd:// --containerd=/run/containerd/containerd.sock'));
  const shim = '/usr/bin/containerd-shim-runc-v2 -namespace moby -id 4f1c -address /run/containerd/containerd.sock';
  host.start(`unshare --pid ${host.standIn(shim, { child: entry })}`);
}

/** Two ranks under torchrun that hold the GPU and log nothing. One spins a core, as NCCL does. */
export function startTraining(host, gpu) {
  host.gpu(gpu, 'train[.]py');
  host.write('train.py', "import sys, time\nwhile True:\n  if sys.argv[1] == '1': time.sleep(1)\n");
  const ranks = "[subprocess.Popen([sys.executable, '-u', 'train.py', rank]) for rank in '01']";
  host.start(host.script('torchrun', `import subprocess, sys\nfor rank in ${ranks}: rank.wait()\n`));
}

/** A stand-in for an agent that burns a core. Its session goes first, so that it gets one however loaded this machine is. */
export function startHotAgent(host, line) {
  const burn = `echo -20 >/proc/self/autogroup; exec nice -n -20 ${host.standIn(line, { cores: 1 })}`;
  host.start(`sh -c ${shellWord(burn)}`);
}
