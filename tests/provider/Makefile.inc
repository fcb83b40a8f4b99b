# These load the built provider through libfabric, and call nothing but fi_*.
provider_test_support = \
	tests/support/tap.c tests/support/tap.h \
	mpi-tests/support/buffer.c mpi-tests/support/buffer.h \
	tests/provider/support/node.c tests/provider/support/node.h \
	tests/provider/support/operation.c tests/provider/support/operation.h \
	tests/provider/support/area.c tests/provider/support/area.h \
	tests/provider/support/threads.c tests/provider/support/threads.h \
	tests/provider/support/program.c tests/provider/support/program.h

check_PROGRAMS += tests/provider/api
TESTS += tests/provider/api
tests_provider_api_SOURCES = $(provider_test_support) \
	tests/provider/objects/address_vector.c \
	tests/provider/objects/conformance.c \
	tests/provider/objects/endpoint.c \
	tests/provider/objects/event_queue.c \
	tests/provider/objects/hints.c \
	tests/provider/objects/library.c \
	tests/provider/objects/main.c \
	tests/provider/objects/settings.c
tests_provider_api_LDADD = $(FABRIC_LIBS)

# One program under four names: each tests the link that it is named after.
provider_traffic_sources = $(provider_test_support) \
	tests/provider/support/connection.c tests/provider/support/connection.h \
	tests/provider/support/process.c tests/provider/support/process.h \
	tests/provider/traffic/atomics.c \
	tests/provider/traffic/calls.c \
	tests/provider/traffic/close.c \
	tests/provider/traffic/completion_levels.c \
	tests/provider/traffic/completion_queue.c \
	tests/provider/traffic/connections.c \
	tests/provider/traffic/contention.c \
	tests/provider/traffic/counters.c \
	tests/provider/traffic/crowds.c \
	tests/provider/traffic/datagrams.c \
	tests/provider/traffic/depth.c \
	tests/provider/traffic/bootstrap_ports.c \
	tests/provider/traffic/forks.c \
	tests/provider/traffic/greetings.c \
	tests/provider/traffic/guest.c \
	tests/provider/traffic/liveness.c \
	tests/provider/traffic/main.c \
	tests/provider/traffic/matching.c \
	tests/provider/traffic/multi_receive.c \
	tests/provider/traffic/peek.c \
	tests/provider/traffic/programs.c \
	tests/provider/traffic/protection.c \
	tests/provider/traffic/registrations.c \
	tests/provider/traffic/rma.c \
	tests/provider/traffic/scalable.c \
	tests/provider/traffic/sharing.c \
	tests/provider/traffic/shortage.c \
	tests/provider/traffic/sizes.c \
	tests/provider/traffic/sources.c \
	tests/provider/traffic/threads.c \
	tests/provider/traffic/waits.c \
	tests/provider/traffic/workers.c

check_PROGRAMS += tests/provider/over-shm tests/provider/over-udp
TESTS += tests/provider/over-shm tests/provider/over-udp
tests_provider_over_shm_SOURCES = $(provider_traffic_sources)
tests_provider_over_shm_LDADD = $(FABRIC_LIBS)
tests_provider_over_udp_SOURCES = $(provider_traffic_sources)
tests_provider_over_udp_LDADD = $(FABRIC_LIBS)

# These two need a verbs device, so contrib/check runs them in the lab.
check_PROGRAMS += tests/provider/over-ud tests/provider/over-rc
tests_provider_over_ud_SOURCES = $(provider_traffic_sources)
tests_provider_over_ud_LDADD = $(FABRIC_LIBS)
tests_provider_over_rc_SOURCES = $(provider_traffic_sources)
tests_provider_over_rc_LDADD = $(FABRIC_LIBS)

# The threaded and waiting tests, on a provider of their own, under ThreadSanitizer. Without
# -rpath, libtool would make no shared library.
race_flags = $(AM_CFLAGS) -fsanitize=thread -DBRAID_CHECKED -DBRAID_IS_INSTRUMENTED
check_LTLIBRARIES += tests/provider/races/libbraid-fi.la
tests_provider_races_libbraid_fi_la_SOURCES = $(provider_sources) $(portable_sources) $(host_sources)
tests_provider_races_libbraid_fi_la_CFLAGS = $(race_flags)
tests_provider_races_libbraid_fi_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,nodelete \
	-rpath $(providerdir)
tests_provider_races_libbraid_fi_la_LIBADD = $(FABRIC_LIBS) $(core_libraries)

race_sources = $(provider_test_support) \
	tests/provider/races/main.c \
	tests/provider/traffic/programs.c \
	tests/provider/traffic/scalable.c \
	tests/provider/traffic/threads.c \
	tests/provider/traffic/waits.c \
	tests/provider/traffic/workers.c

check_PROGRAMS += tests/provider/races-shm.tsan tests/provider/races-udp.tsan
TESTS += tests/provider/races-shm.tsan tests/provider/races-udp.tsan
tests_provider_races_shm_tsan_SOURCES = $(race_sources)
tests_provider_races_shm_tsan_CFLAGS = $(race_flags) -DPROVIDER_DIRECTORY='"races/.libs"'
tests_provider_races_shm_tsan_LDADD = $(FABRIC_LIBS)
tests_provider_races_udp_tsan_SOURCES = $(race_sources)
tests_provider_races_udp_tsan_CFLAGS = $(tests_provider_races_shm_tsan_CFLAGS)
tests_provider_races_udp_tsan_LDADD = $(FABRIC_LIBS)

# gcc 12's runtime cannot start where addresses have more than 28 random bits.
TEST_EXTENSIONS = .tsan
TSAN_LOG_COMPILER = $$(setarch -R true 2>/dev/null && echo setarch -R)
