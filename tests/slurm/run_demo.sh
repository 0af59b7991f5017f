#!/usr/bin/env bash
# Runs the demo locally and on a temporary one-node SLURM cluster, and compares the accuracies.
# Requires root, Debian's slurm-wlm and munge, and `pip install '.[slurm]'`.
# The script's arguments are passed to --config.
set -euo pipefail
script_directory=$(cd "$(dirname "$0")" && pwd)
work_directory=$(mktemp -d)
chmod 755 "$work_directory"
mkdir "$work_directory"/{bin,state,spool,local,cluster}
core_count=$(nproc)
export SLURM_CONF=$work_directory/slurm.conf
# The executor plugin unsets SLURM_CONF inside a job, so srun needs a wrapper that sets it again.
printf '#!/bin/sh\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v srun)" \
    > "$work_directory/bin/srun"
chmod +x "$work_directory/bin/srun"
PATH=$work_directory/bin:$PATH

stop_cluster() {
    scancel --user root || true
    kill $(cat "$work_directory"/*.pid) || true
    echo "The runs and SLURM's logs are in $work_directory"
}
trap stop_cluster EXIT

# The node declares a dummy GPU so that jobs can request one. They then fall back to the CPU.
echo "Name=gpu File=/dev/null" > "$work_directory/gres.conf"
cat > "$SLURM_CONF" <<END
ClusterName=demo
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
AuthInfo=socket=$work_directory/munge.socket
SlurmUser=root
StateSaveLocation=$work_directory/state
SlurmdSpoolDir=$work_directory/spool
SlurmctldPidFile=$work_directory/slurmctld.pid
SlurmdPidFile=$work_directory/slurmd.pid
SlurmctldLogFile=$work_directory/slurmctld.log
SlurmdLogFile=$work_directory/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$work_directory/jobs.txt
MailProg=/bin/true
MinJobAge=43200
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$core_count RealMemory=20000 Gres=gpu:1
PartitionName=all Nodes=localhost Default=YES State=UP
END

mungekey --create --keyfile "$work_directory/munge.key"
munged --force --key-file "$work_directory/munge.key" \
    --socket "$work_directory/munge.socket" --pid-file "$work_directory/munged.pid" \
    --log-file "$work_directory/munged.log" --seed-file "$work_directory/munge.seed"
slurmctld
slurmd -N localhost
timeout 60 srun true

# Both runs use the same thread count, because it determines the order of floating-point sums.
options=(all --max-threads "$core_count" --config "${@:-recipe=fast}")
(cd "$work_directory/cluster" && salnet run --workflow-profile slurm --slurm-no-account \
    --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2 \
    --seconds-between-status-checks 2 "${options[@]}")
(cd "$work_directory/local" && salnet run "${options[@]}")
scontrol show jobs --oneliner > "$work_directory/requests.txt"
python "$script_directory/check_results.py" "$work_directory"
