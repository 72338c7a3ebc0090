// What is known to be part of a machine. To add a program, add a line to the list that says what it does.
//
//   name          a program's name; `*` matches anything
//   */a/path      the path that a program or script was called by, or `module:` and a Python module's name
//   name args     a program with these arguments
//   name.service  all that runs in this systemd unit
//
// A name must be one that nobody would give a job. For `agent`, `master` and the like, give a path or a unit.

/** Background, with the short-lived commands that they run. Their CPU time is not work. */
export const AGENTS = {
  systemd:
    '/lib/systemd/systemd-* /usr/lib/systemd/systemd-* systemd-journald systemd-udevd systemd-userwork udevd udev-worker sd-pam',
  'D-Bus': 'dbus-daemon dbus-broker dbus-broker-launch dbus-launch polkitd accounts-daemon rtkit-daemon',
  logs: 'rsyslogd syslogd syslog-ng klogd logrotate auditd audispd sedispatch',
  clocks: 'chronyd ntpd ptp4l phc2sys',
  network:
    'NetworkManager nm-dispatcher dhclient dhcpcd udhcpc networkd-dispatcher wpa_supplicant ModemManager avahi-daemon firewalld wickedd* lldpd',
  hardware:
    'acpid irqbalance rngd haveged smartd mcelog rasdaemon thermald upowerd fwupd tuned lsmd ipmievd numad earlyoom',
  storage: 'multipathd iscsid lvmetad dmeventd udisksd lxcfs /usr/sbin/zed /sbin/zed blkmapd mdmonitor.service',
  'NFS client': 'rpcbind rpc.statd rpc.idmapd rpc.gssd gssproxy automount amazon-efs-mount-watchdog efs-proxy',
  'bucket mounts': 'mount-s3 s3fs goofys gcsfuse blobfuse blobfuse2 fusermount fusermount3',
  EFS: ['stunnel /var/run/efs/*', 'stunnel5 /var/run/efs/*'],
  accounts: 'sssd sssd_* nscd nslcd oddjobd munged',
  'local mail': '*/postfix/master */postfix/sbin/master postfix.service postfix@.service exim4',
  'key agents': 'ssh-agent gpg-agent dirmngr keyboxd gnome-keyring-daemon',
  'desktop sound and files': 'pipewire pipewire-pulse wireplumber pulseaudio gvfsd* xdg-*-portal at-spi* dconf-service',
  sysstat: 'sadc */sysstat/sa1 */sa/sa1 debian-sa1 pmcd.service pmlogger*.service pmie*.service atopacctd',
  Ubuntu:
    'snapd snapfuse unattended-upgrade-shutdown packagekitd ubuntu-advantage.service canonical-livepatchd motd-news.service',
  'Red Hat': 'rhsmcertd rhsmcertd-worker rhcd insights-client.service abrtd abrt-dump-journal-* dnf-makecache.service',
  'Amazon EC2':
    'hibagent hibinit-agent ec2-net-utils refresh-policy-routes@.service */eic_run_authorized_keys */eic_curl_authorized_keys',
  'Amazon monitoring':
    'amazon-cloudwatch-agent start-amazon-cloudwatch-agent awslogsd aws-otel-collector amazon-guardduty-agent inspectorssmplugin',
  'Compute Engine':
    'google_osconfig_agent google_cloud_ops_agent* google-cloud-ops-agent*.service otelopscol /opt/google-cloud-ops-agent/* stackdriver-collectd google-fluentd.service gce_workload_cert_refresh google_authorized_keys',
  Azure:
    'hv_kvp_daemon hv_vss_daemon hv_fcopy_daemon hypervkvpd hypervvssd mdsd amacoreagent azuremonitor*.service omsagent omiserver omiengine omiagent auoms* azsecd azsecmond azure-proxy-agent',
  'other clouds':
    'qemu-ga vmtoolsd VGAuthService xe-daemon do-agent droplet-agent oracle-cloud-agent*.service /snap/oracle-cloud-agent/* /usr/local/aegis/*',
  NVIDIA:
    'nvidia-persistenced nv-fabricmanager nv-hostengine nvidia-gridd nvidia-powerd nvidia-topologyd nvidia-imex nvlsm nvsm*.service nvidia-cuda-mps-control nvidia-cuda-mps-server dcgm-exporter',
  'other accelerators': 'neuron-monitor neuron-rtd rdcd rdma-ndd ibacm',
  Prometheus:
    'node_exporter node-exporter prometheus-node-exporter prometheus-node-exporter*.service process-exporter nvidia_gpu_exporter cadvisor vmagent',
  Grafana: 'grafana-agent promtail alloy.service /usr/bin/alloy',
  Datadog: '/opt/datadog-agent/* /opt/datadog-packages/* datadog-agent datadog-agent*.service',
  Elastic: 'filebeat metricbeat auditbeat packetbeat agentbeat elastic-agent elastic-endpoint',
  'other monitoring':
    'telegraf collectd netdata netdata.service newrelic-infra newrelic-infra-service zabbix_agentd zabbix_agent2 nrpe snmpd gmond munin-node otelcol otelcol-contrib /opt/dynatrace/* node-problem-detector',
  'log shippers':
    'fluent-bit td-agent-bit fluentd td-agent vector.service /usr/bin/vector /opt/splunkforwarder/* splunkd',
  security:
    'falcon-sensor* /opt/CrowdStrike/* osqueryd wazuh-* ossec-* wdavdaemon s1-agent /opt/sentinelone/* qualys-cloud-agent nessusd nessus-service ir_agent ds_agent cbagentd /var/lib/lacework/* /usr/bin/falco fail2ban-server sshguard.service clamd freshclam',
  'shell prompts': 'gitstatusd* starship',
};

/** Whatever runs jobs for others is background itself, and never makes its children so. Nor does its unit. */
export const RUNNERS = {
  init: 'init systemd tini tini-static docker-init dumb-init catatonit /pause my_init openrc-init rc-local.service',
  logins:
    'sshd sshd-session sshd-auth dropbear mosh-server etserver agetty getty mingetty login ssh.service ssh@.service sshd.service sshd@.service *getty*.service',
  multiplexers: 'tmux screen zellij dtach abduco',
  schedulers: 'cron crond anacron atd cron.service crond.service cronie.service anacron.service atd.service',
  supervisors:
    '*/bin/supervisord module:supervisor.supervisord supervisor.service supervisord.service runsv runsvdir svlogd s6-* monit',
  containers:
    'dockerd containerd containerd-shim* docker-proxy rootlesskit slirp4netns conmon buildkitd docker.service containerd.service podman*.service',
  'virtual machines': 'libvirtd virtlogd virtlockd virtqemud',
  'cloud-init': 'cloud-init cloud-init*.service cloud-config.service cloud-final.service',
  'Amazon EC2':
    'amazon-ssm-agent ssm-agent-worker ssm-document-worker ssm-session-worker ssm-session-logger *amazon-ssm-agent.service cfn-hup codedeploy-agent.service amazon-ecs-init',
  'Compute Engine':
    'google_guest_agent* google_guest_compat_manager */google-guest-agent/* google_metadata_script_runner google-*-scripts.service google-guest-agent*.service',
  Azure: 'waagent *WALinuxAgent-*.egg walinuxagent.service waagent.service',
  'remote access': 'tailscaled teleport cloudflared zerotier-one tailscaled.service teleport.service',
  configuration: 'salt-minion salt-minion.service puppet.service chef-client.service',
  Ray: 'raylet */raylet/raylet gcs_server ray::IDLE* ray::DashboardAgent ray::RuntimeEnvAgent ray-dashboard-* */ray/dashboard/dashboard.py */ray/dashboard/agent.py */ray/_private/log_monitor.py */ray/_private/runtime_env/agent/main.py */ray/autoscaler/*/monitor.py */ray/_private/ray_process_reaper.py module:ray.util.client.server',
  SkyPilot: 'module:sky.skylet.skylet module:sky.skylet.attempt_skylet',
  dstack: 'dstack-shim dstack-shim.service',
  Slurm: ['slurmd', 'slurmd.service', 'slurmstepd infinity', 'sackd'],
};

/** Runners that start a program again when it ends. */
export const SUPERVISORS = { all: 'supervisord supervisor.supervisord runsv s6-supervise containerd-shim* conmon' };

/** They only wait for the command that they have started. */
export const WRAPPERS = {
  all: 'sudo su doas runuser script flock unshare nsenter run-parts systemd-run systemd-inhibit',
  environments: ['uv run *', 'uv tool *', 'pixi run *', 'conda run *', 'mamba run *', 'micromamba run *'],
};

/** They only show something. */
export const VIEWERS = {
  load: 'top htop btop atop iotop iftop nload bmon nethogs vmstat iostat mpstat pidstat sar */bin/glances */bin/dstat',
  GPUs: 'nvidia-smi nvtop */bin/nvitop */bin/gpustat radeontop rocm-smi rocm_smi.py amd-smi neuron-top hl-smi',
  text: 'less more most pager man',
  logs: [
    'journalctl',
    'dmesg',
    'multitail',
    'lnav',
    'docker logs *',
    'docker stats*',
    'docker compose logs*',
    'kubectl logs *',
  ],
};

/** They wait for a container, which is judged by itself. With none in sight they are work, since it runs elsewhere. */
export const CONTAINER_CLIENTS = {
  Docker: ['docker run *', 'docker exec *', 'docker attach *', 'docker start *', 'docker compose up*'],
  Podman: ['podman run *'],
};

/** `watch` is a viewer if it runs nothing but these, and `VIEWERS`. With any other command it is a poller. */
export const REPORTS = {
  files: 'ls cat tail head df du wc tree stat',
  machine: 'ps free uptime date w who ss netstat sensors gpustat nvitop',
  queues: ['squeue', 'sinfo', 'qstat', 'docker ps*', 'kubectl get *', 'ray status*', 'sky status*', 'sky queue*'],
  filters: 'grep egrep sort cut column uniq',
};

/** Work even as a packaged service: each has jobs of its own, or other machines that depend on it. */
export const NEVER_BACKGROUND = {
  packages: 'apt apt-get apt.systemd.daily dpkg dnf dnf-automatic yum rpm zypper unattended-upgrade',
  'control planes':
    'kube-apiserver kubelet etcd k3s* rke2 k0s kubelite slurmctld slurmdbd pbs_server* sge_qmaster condor_master nomad consul',
  'storage clusters': 'ceph-* glusterd glusterfsd beegfs-* mmfsd minio',
  transfers: 'transmission-daemon deluged qbittorrent-nox aria2c rclone syncthing restic borg pg_dump pg_basebackup',
  computing: 'boinc FAHClient fah-client qemu-system-* ollama jenkins.war rsession',
};

/** A connection from another machine to one of these is a client, whichever process or kernel thread serves it. */
export const SERVER_PORTS: Record<number, string> = {
  139: 'SMB',
  445: 'SMB',
  564: '9P',
  873: 'rsync',
  988: 'Lustre',
  1191: 'GPFS',
  2049: 'NFS',
  2379: 'etcd',
  3260: 'iSCSI',
  3306: 'MySQL',
  4420: 'NVMe',
  5432: 'PostgreSQL',
  6443: 'Kubernetes',
  6789: 'Ceph',
  10809: 'NBD',
  24007: 'Gluster',
  27017: 'MongoDB',
};

/** Whoever connects to these only logs in or collects metrics. */
export const AGENT_PORTS = [22, 111, 4949, 5555, 5666, 6818, 8649, 9100, 9256, 9273, 9400, 9835, 10050, 10998, 19999];
