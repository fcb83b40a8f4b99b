check_PROGRAMS += contrib/faults/mangle contrib/faults/refuse-copy
contrib_faults_mangle_SOURCES = contrib/faults/mangle.c
contrib_faults_refuse_copy_SOURCES = contrib/faults/refuse-copy.c

EXTRA_DIST += \
	contrib/bench contrib/check contrib/demo contrib/fuzz contrib/lab \
	contrib/mpich-tests contrib/osu contrib/slurm \
	contrib/lib/jobs.sh contrib/lib/runtimes.sh contrib/lib/slurm.sh contrib/lib/upstream.sh \
	contrib/bench-scale contrib/suites/hostile contrib/suites/runtimes contrib/suites/srun \
	contrib/fabtests contrib/fabtests.list \
	contrib/bench-rails contrib/lib/rails.sh contrib/suites/rails \
	contrib/guest/boot contrib/guest/init contrib/guest/remote-shell \
	contrib/lib/build.sh contrib/lib/common.sh contrib/lib/hpccinf.txt contrib/lib/medians.awk \
	contrib/lib/mpi.sh contrib/lib/network.sh contrib/lib/packages.sh contrib/lib/stats.sh \
	contrib/lib/suite.sh contrib/lib/tap.sh \
	contrib/lib/contenders.sh contrib/lib/hpcc.sh contrib/lib/instructions.sh contrib/lib/sizes.gnuplot \
	contrib/suites/bootstrap contrib/suites/faults contrib/suites/lab contrib/suites/lint \
	contrib/suites/programs contrib/suites/scripts contrib/suites/shm contrib/suites/udp
