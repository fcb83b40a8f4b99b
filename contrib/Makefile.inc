check_PROGRAMS += contrib/faults/mangle contrib/faults/refuse-copy
contrib_faults_mangle_SOURCES = contrib/faults/mangle.c
contrib_faults_refuse_copy_SOURCES = contrib/faults/refuse-copy.c

EXTRA_DIST += \
	contrib/bench contrib/bench-rails contrib/bench-scale contrib/check contrib/demo \
	contrib/fabtests contrib/fabtests.list contrib/fuzz contrib/lab contrib/mpich-tests \
	contrib/osu contrib/slurm contrib/validate contrib/cross-check contrib/debian13 \
	contrib/mpi4py-tests \
	contrib/guest contrib/lib contrib/packaging contrib/suites
