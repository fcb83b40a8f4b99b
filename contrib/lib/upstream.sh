# shellcheck shell=bash disable=SC2034,SC2154
# What the runners of other projects' suites share: their arguments, their place and their count.
source "$(dirname "${BASH_SOURCE[0]}")/../../tests/system/lib/jobs.sh"
source "$root/contrib/lib/build.sh"
source "$root/contrib/lib/packages.sh"

link=shm
ranks=2
directory=

parse_arguments() {
	while (($#)); do
		[[ $1 != --* || ${2-} ]] || bad_usage "$1 needs a value"
		case $1 in
		--link) link=$2 ;;
		--ranks)
			need_count "$@"
			ranks=$2
			;;
		--only) export BRAID_ONLY=$2 ;;
		--runtime) runtime=$2 ;;
		-*) bad_usage "there is no option $1" ;;
		*)
			[[ ! $directory && -d $1 ]] || bad_usage "expected one directory, not $1"
			directory=$(realpath "$1")
			shift
			continue
			;;
		esac
		shift 2
	done
	[[ $directory ]] || bad_usage "expected the directory of the suite"
	[[ " ${runtimes[*]} " == *" $runtime "* ]] || bad_usage "the runtimes are ${runtimes[*]}"
	[[ $link =~ ^(shm|udp|lab)$ ]] || bad_usage "--link takes shm, udp or lab"
	[[ $link:$runtime != lab:@(openmpi5|intel) ]] || bad_usage "the lab does not run $runtime"
}

# Takes the script's arguments, with which it may start again in a private network.
prepare_jobs() {
	if ! in_private_network; then
		install_packages "${build_packages[@]}" "${network_packages[@]}"
		install_runtimes "$runtime"
		is_installed "$runtime" || die "installing $runtime needs micromamba"
		configure_braid
		make_braid all
	fi
	[[ $link == lab ]] || enter_private_network "$@"
	make_scratch
	case $link in
	lab) use_bed lab ;;
	*)
		settings+=(-x "FI_BRAID_LINKS=$link" -x FI_BRAID_RAILS=lo)
		add_idle_interface
		;;
	esac
	[[ $runtime == openmpi4* ]] || settings+=(-x "LD_LIBRARY_PATH=$cache/$runtime/lib")
}

# over_tcp RANKS COMMAND...: on Open MPI's own transport, with no braid.
over_tcp() {
	mpi_run "$1" --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo --mca osc ^ucx "${@:2}"
}

is_selected() {
	[[ $1 == *"${BRAID_ONLY-}"* ]]
}

finish() {
	((passed + failed + skipped > 0)) || die "found nothing to run in $directory"
	tap_finish || :
	echo "$passed passed, $failed failed, $skipped skipped"
	((failed == 0))
}
