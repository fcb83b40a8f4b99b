# shellcheck shell=bash disable=SC2034
# The caller's settings that say how to use a site's fabric, as options of mpirun. Source this before
# jobs.sh, which drops them from the environment.

site_settings=()
for name in FI_BRAID_{RAILS,PKEY,SERVICE_LEVEL,TRAFFIC_CLASS,GID}; do
	[[ ! -v $name ]] || site_settings+=(-x "$name=${!name}")
done
