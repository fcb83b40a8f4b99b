EXTRA_DIST += \
	contrib/bench contrib/bench-networks contrib/bench-rails contrib/bench-scale contrib/check contrib/demo \
	contrib/fabtests contrib/fabtests.list contrib/fuzz contrib/lab contrib/mpich-tests \
	contrib/osu contrib/slurm contrib/validate contrib/cross-check contrib/debian13 \
	contrib/mpi4py-tests contrib/sos-tests contrib/validate-gpu \
	contrib/guest contrib/lib contrib/packaging
