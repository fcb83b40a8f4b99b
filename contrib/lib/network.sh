# shellcheck shell=bash
# Private network namespaces, so that no test traffic can leave this machine.

unshare_network=(unshare --net)
((EUID == 0)) || unshare_network+=(--map-root-user)

in_private_network() {
	[[ ${BRAID_ENTERED-} == "$$" ]]
}

# Runs the calling script again, with these arguments, in a namespace that has only loopback.
enter_private_network() {
	if ! in_private_network; then
		BRAID_ENTERED=$$ exec "${unshare_network[@]}" --mount "$BASH" "$0" "$@"
	fi
	# The old sysfs would go on listing the machine's own interfaces.
	mount -t sysfs sysfs /sys
	# Loopback's own 64 KiB would hide fragmentation and the cost of each packet.
	ip link set lo mtu 1500 up
}

# Open MPI 5 and Slurm will not start with loopback alone. The bridge has no ports.
add_idle_interface() {
	ip link add idle type bridge
	ip address add 192.0.2.1/24 dev idle
	ip link set idle up
}
