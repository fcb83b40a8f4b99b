# These need a launcher, so `make check` only builds them; contrib/check runs them.
EXTRA_DIST += mpi-tests/.clang-tidy

mpi_tests_support = \
	mpi-tests/support/buffer.c mpi-tests/support/buffer.h \
	mpi-tests/support/marker.c mpi-tests/support/marker.h

check_PROGRAMS += mpi-tests/ring
mpi_tests_ring_SOURCES = mpi-tests/ring.c $(mpi_tests_support) \
	mpi-tests/support/endpoint.c mpi-tests/support/endpoint.h
mpi_tests_ring_LDADD = $(FABRIC_LIBS)

check_PROGRAMS += mpi-tests/bystander
mpi_tests_bystander_SOURCES = mpi-tests/bystander.c $(mpi_tests_support) \
	mpi-tests/support/endpoint.c mpi-tests/support/endpoint.h
mpi_tests_bystander_LDADD = $(FABRIC_LIBS)

check_PROGRAMS += mpi-tests/footprint
mpi_tests_footprint_SOURCES = mpi-tests/footprint.c $(mpi_tests_support) \
	mpi-tests/support/endpoint.c mpi-tests/support/endpoint.h
mpi_tests_footprint_LDADD = $(FABRIC_LIBS)

check_PROGRAMS += mpi-tests/growth
mpi_tests_growth_SOURCES = mpi-tests/growth.c $(mpi_tests_support) mpi-tests/support/median.h \
	mpi-tests/support/endpoint.c mpi-tests/support/endpoint.h
mpi_tests_growth_LDADD = $(FABRIC_LIBS)

check_PROGRAMS += mpi-tests/scaling
mpi_tests_scaling_SOURCES = mpi-tests/scaling.c $(mpi_tests_support) mpi-tests/support/median.h
mpi_tests_scaling_LDADD = $(FABRIC_LIBS)

mpi_tests_counting = mpi-tests/support/counting.c mpi-tests/support/counting.h
check_PROGRAMS += mpi-tests/cost
mpi_tests_cost_SOURCES = mpi-tests/cost.c $(mpi_tests_counting)
mpi_tests_cost_LDFLAGS = -export-dynamic
mpi_tests_cost_LDADD = $(FABRIC_LIBS) -ldl

# The path only makes libtool build a shared object.
check_LTLIBRARIES += mpi-tests/libnull-fi.la
mpi_tests_libnull_fi_la_SOURCES = mpi-tests/null.c
mpi_tests_libnull_fi_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere
mpi_tests_libnull_fi_la_LIBADD = $(FABRIC_LIBS)

if HAVE_MPI
check_PROGRAMS += mpi-tests/verify mpi-tests/speed mpi-tests/bare mpi-tests/endure mpi-tests/stuck \
	mpi-tests/checked mpi-tests/checked-tsan mpi-tests/mpi-cost mpi-tests/bare-verbs
endif

mpi_tests_verify_SOURCES = mpi-tests/verify.c $(mpi_tests_support) \
	mpi-tests/support/job.c mpi-tests/support/job.h \
	mpi-tests/support/transfer.c mpi-tests/support/transfer.h \
	mpi-tests/support/window.c mpi-tests/support/window.h \
	mpi-tests/cases/accumulate.c \
	mpi-tests/cases/cases.h \
	mpi-tests/cases/collectives.c \
	mpi-tests/cases/components.c \
	mpi-tests/cases/datatypes.c \
	mpi-tests/cases/endings.c \
	mpi-tests/cases/epochs.c \
	mpi-tests/cases/errors.c \
	mpi-tests/cases/matching.c \
	mpi-tests/cases/modes.c \
	mpi-tests/cases/offsets.c \
	mpi-tests/cases/pairs.c \
	mpi-tests/cases/probe.c \
	mpi-tests/cases/progress.c \
	mpi-tests/cases/sizes.c \
	mpi-tests/cases/spawn.c \
	mpi-tests/cases/threads.c \
	mpi-tests/cases/topology.c \
	mpi-tests/cases/traffic.c \
	mpi-tests/cases/unattended.c
mpi_tests_verify_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_verify_LDADD = $(MPI_LIBS)

mpi_tests_endure_SOURCES = mpi-tests/endure.c $(mpi_tests_support)
mpi_tests_endure_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_endure_LDADD = $(MPI_LIBS)

mpi_tests_stuck_SOURCES = mpi-tests/stuck.c $(mpi_tests_support)
mpi_tests_stuck_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_stuck_LDADD = $(MPI_LIBS)

mpi_tests_checked_SOURCES = mpi-tests/checked.c
mpi_tests_checked_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_checked_LDADD = $(MPI_LIBS)

mpi_tests_checked_tsan_SOURCES = mpi-tests/checked.c
mpi_tests_checked_tsan_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_checked_tsan_CFLAGS = $(AM_CFLAGS) -fsanitize=thread
mpi_tests_checked_tsan_LDADD = $(MPI_LIBS)

mpi_tests_timing = mpi-tests/support/timing.c mpi-tests/support/timing.h
mpi_tests_speed_SOURCES = mpi-tests/speed.c mpi-tests/support/median.h $(mpi_tests_timing)
mpi_tests_speed_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_speed_LDADD = $(MPI_LIBS)

mpi_tests_bare_SOURCES = mpi-tests/bare.c $(mpi_tests_timing)
mpi_tests_bare_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_bare_LDADD = $(MPI_LIBS)

mpi_tests_bare_verbs_SOURCES = mpi-tests/bare-verbs.c $(mpi_tests_timing)
mpi_tests_bare_verbs_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_bare_verbs_LDADD = src/tools/libshared.a $(core_libraries) $(MPI_LIBS)

mpi_tests_mpi_cost_SOURCES = mpi-tests/mpi-cost.c $(mpi_tests_counting) $(mpi_tests_timing)
mpi_tests_mpi_cost_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_tests_mpi_cost_LDFLAGS = -export-dynamic
mpi_tests_mpi_cost_LDADD = $(MPI_LIBS) -ldl

# The same programs for another MPI: make mpi-tests/verify-mpich MPI_PREFIX=DIRECTORY
other_verifiers = mpi-tests/verify-openmpi5 mpi-tests/verify-mpich
other_speeds = mpi-tests/speed-openmpi5 mpi-tests/speed-mpich
other_stucks = mpi-tests/stuck-openmpi5 mpi-tests/stuck-mpich
other_accelerateds = mpi-tests/accelerated-openmpi5 mpi-tests/accelerated-mpich
other_programs = $(other_verifiers) $(other_speeds) $(other_stucks) $(other_accelerateds)
MOSTLYCLEANFILES += $(other_programs)
$(other_accelerateds): $(mpi_tests_accelerated_SOURCES) tests/cuda/libcuda.la
$(other_stucks): $(mpi_tests_stuck_SOURCES)
$(other_verifiers): $(mpi_tests_verify_SOURCES)
$(other_speeds): $(mpi_tests_speed_SOURCES)
$(other_programs):
	$(AM_V_CCLD)$(MKDIR_P) mpi-tests && $(CC) -D_GNU_SOURCE -I$(srcdir) $(AM_CFLAGS) $(CFLAGS) \
		-isystem "$(MPI_PREFIX)/include" -o $@ $$(printf '%s\n' $^ | grep '\.c$$') \
		-L"$(MPI_PREFIX)/lib" -Wl,-rpath,"$(MPI_PREFIX)/lib" -lmpi \
		$$(case "$^" in *libcuda*) echo tests/cuda/.libs/libcuda.so ;; esac)

if HAVE_OPENMPI_ACCELERATORS
check_PROGRAMS += mpi-tests/accelerated
check_LTLIBRARIES += mpi-tests/accelerator/mca_accelerator_standin.la
endif

mpi_tests_accelerated_SOURCES = mpi-tests/accelerator/accelerated.c $(mpi_tests_support)
mpi_tests_accelerated_CPPFLAGS = $(OPENMPI_CPPFLAGS) $(AM_CPPFLAGS)
mpi_tests_accelerated_LDFLAGS = $(link_cuda)
EXTRA_mpi_tests_accelerated_DEPENDENCIES = tests/cuda/libcuda.la
mpi_tests_accelerated_LDADD = $(OPENMPI_LIBS)

mpi_tests_accelerator_mca_accelerator_standin_la_SOURCES = mpi-tests/accelerator/stand_in.c
mpi_tests_accelerator_mca_accelerator_standin_la_CPPFLAGS = $(OPENMPI_CPPFLAGS) $(AM_CPPFLAGS)
mpi_tests_accelerator_mca_accelerator_standin_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere
