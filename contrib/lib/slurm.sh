# shellcheck shell=bash disable=SC2154
# A Slurm of one node. It authenticates nobody, so it runs only in a private network namespace.

write_slurm_conf() {
	local host
	host=$(hostname -s)
	cat <<-END
		ClusterName=braid
		SlurmctldHost=$host(127.0.0.1)
		SlurmUser=root
		AuthType=auth/none
		CredType=cred/none
		ProctrackType=proctrack/linuxproc
		TaskPlugin=task/none
		MailProg=/bin/true
		PlugStackConfig=/dev/null
		StateSaveLocation=$1/state
		SlurmdSpoolDir=$1/spool
		TmpFS=$1
		SlurmctldPidFile=$1/slurmctld.pid
		SlurmdPidFile=$1/slurmd.pid
		SlurmdParameters=config_overrides
		ReturnToService=2
		NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
		PartitionName=all Nodes=ALL Default=YES State=UP
	END
}

slurm_is_idle() {
	[[ $(timeout 5 sinfo --noheader --format %t 2>/dev/null) == idle ]]
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

stop_daemon() {
	has_ended "$1" || kill "$1"
	await 10 has_ended "$1" || kill -KILL "$1"
}

start_slurm() {
	local daemon state=$scratch/slurm
	in_private_network || die "Slurm needs a private network"
	mkdir -p "$state"/{state,spool}
	unset "${!SLURM_@}"
	export SLURM_CONF=$state/slurm.conf
	write_slurm_conf "$state" >"$SLURM_CONF"
	# slurmd insists on a cgroup plugin. This one does nothing until a job is confined.
	echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"
	for daemon in slurmctld slurmd; do
		$daemon -D </dev/null >"$state/$daemon.log" 2>&1 &
		defer stop_daemon $!
	done
	await 60 slurm_is_idle && return
	tail -n 10 "$state"/*.log >&2
	die "Slurm did not start"
}
