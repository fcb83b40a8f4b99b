# Single files of the provider, where no fi_* call shows what matters.
check_PROGRAMS += tests/unit/watch
TESTS += tests/unit/watch
tests_unit_watch_SOURCES = tests/unit/watch.c tests/support/tap.c tests/support/tap.h \
	src/base/host.c src/base/identity.c src/base/inquiry.c src/base/log.c src/base/output.c src/base/thread.c \
	src/memory/maps.c src/memory/watch.c
tests_unit_watch_CFLAGS = $(AM_CFLAGS)

check_PROGRAMS += tests/unit/cache
TESTS += tests/unit/cache
tests_unit_cache_SOURCES = tests/unit/cache.c tests/support/tap.c tests/support/tap.h \
	src/base/check.c src/base/host.c src/base/identity.c src/base/inquiry.c src/base/log.c src/base/output.c src/base/map.c \
	src/base/thread.c src/memory/cache.c src/memory/extents.c src/memory/region.c \
	src/memory/maps.c src/memory/watch.c
tests_unit_cache_CFLAGS = $(AM_CFLAGS) -DBRAID_CHECKED $(SANITIZE_CFLAGS)
tests_unit_cache_LDADD = $(VERBS_LIBS)

check_PROGRAMS += tests/unit/secret
TESTS += tests/unit/secret
tests_unit_secret_SOURCES = tests/unit/secret.c tests/support/tap.c tests/support/tap.h \
	src/base/secret.c
tests_unit_secret_CFLAGS = $(AM_CFLAGS)

check_PROGRAMS += tests/unit/log
TESTS += tests/unit/log
tests_unit_log_SOURCES = tests/unit/log.c tests/support/tap.c tests/support/tap.h \
	src/base/host.c src/base/identity.c src/base/log.c src/base/output.c
tests_unit_log_CFLAGS = $(AM_CFLAGS)

check_PROGRAMS += tests/unit/choice
TESTS += tests/unit/choice
tests_unit_choice_SOURCES = tests/unit/choice.c tests/support/tap.c tests/support/tap.h \
	src/link/shm_choice.c
tests_unit_choice_CFLAGS = $(AM_CFLAGS) $(SANITIZE_CFLAGS)

check_PROGRAMS += tests/unit/arithmetic
TESTS += tests/unit/arithmetic
tests_unit_arithmetic_SOURCES = tests/unit/arithmetic.c tests/support/tap.c tests/support/tap.h \
	src/access/arithmetic.c src/base/buffer.c
tests_unit_arithmetic_CFLAGS = $(AM_CFLAGS) $(SANITIZE_CFLAGS)

check_PROGRAMS += tests/unit/match
TESTS += tests/unit/match
tests_unit_match_SOURCES = tests/unit/match.c tests/support/tap.c tests/support/tap.h \
	src/base/check.c src/base/map.c src/base/table.c \
	src/match/match.c src/match/messages.c src/match/receives.c
tests_unit_match_CFLAGS = $(AM_CFLAGS) -DBRAID_CHECKED $(SANITIZE_CFLAGS)

# The core through its own header, with what no libfabric call reaches. It links nothing else.
check_PROGRAMS += tests/unit/core
TESTS += tests/unit/core
tests_unit_core_SOURCES = tests/unit/core.c tests/support/tap.c tests/support/tap.h \
	mpi-tests/support/buffer.c mpi-tests/support/buffer.h
tests_unit_core_CFLAGS = $(AM_CFLAGS)
tests_unit_core_LDFLAGS = -Wl,--no-as-needed,src/.libs/libbraid.so -Wl,-rpath,'$$ORIGIN/../../src/.libs'
EXTRA_tests_unit_core_DEPENDENCIES = src/libbraid.la

check_PROGRAMS += tests/unit/site
TESTS += tests/unit/site
tests_unit_site_SOURCES = tests/unit/site.c tests/support/tap.c tests/support/tap.h src/base/site.c
tests_unit_site_CFLAGS = $(AM_CFLAGS) $(SANITIZE_CFLAGS)
tests_unit_site_LDADD = src/tools/libshared.a

check_PROGRAMS += tests/unit/schedule
TESTS += tests/unit/schedule
tests_unit_schedule_SOURCES = tests/unit/schedule.c tests/support/tap.c tests/support/tap.h \
	src/tools/check/faults.c src/tools/check/schedule.c src/tools/check/standards.c
tests_unit_schedule_CFLAGS = $(AM_CFLAGS)
tests_unit_schedule_LDADD = src/tools/libshared.a
