// Debian's own daemons, inside a test host. Needs the tool `daemons`.
import { chmodSync } from 'node:fs';
import { shellWord } from '../../shared/model/text.ts';

/** It sees none of this machine's crontabs, and has a spool and a /run of its own. */
export function startCron(host, crontab = '') {
  chmodSync(host.write('spool/cron/crontabs/root', `SHELL=/bin/sh\n${crontab}\n`), 0o600);
  const boot = `mount -n --bind spool /var/spool
    mount -n -t tmpfs run /run
    [ ! -e /etc/cron.d ] || mount -n -t tmpfs none /etc/cron.d
    [ ! -e /etc/crontab ] || mount -n --bind ${host.write('no-crontab', '')} /etc/crontab
    exec cron -f`;
  host.start(`unshare --mount sh -ec ${shellWord(boot)}`);
}

export function startSupervisord(host, command) {
  const program = command ? `[program:job]\ncommand=${command}\nautorestart=true\nstartsecs=0\n` : '';
  host.write('supervisord.conf', `[supervisord]\nnodaemon=true\nchildlogdir=${host.folder}\n${program}`);
  // Where the package would put it, since a script of that name elsewhere could be anyone's.
  const boot = `mount -n --bind ${host.daemons}/usr/bin /usr/local/bin
    PYTHONPATH=${host.daemons}/usr/lib/python3/dist-packages exec /usr/bin/python3 /usr/local/bin/supervisord -c supervisord.conf`;
  host.start(`unshare --mount sh -ec ${shellWord(boot)}`);
}

/** With no module that would take over this machine's log socket. */
export function startRsyslog(host) {
  const libraries = `${host.daemons}/usr/lib/*-linux-gnu`;
  const conf = host.write('rsyslog.conf', `module(load="immark")\n*.* ${host.path('syslog')}\n`);
  host.start(`env LD_LIBRARY_PATH="$(echo ${libraries})" rsyslogd -n -iNONE -f ${conf} -M ${libraries}/rsyslog`);
}

export const startNodeExporter = (host) =>
  host.start('prometheus-node-exporter --collector.disable-defaults --collector.meminfo --collector.netdev');
