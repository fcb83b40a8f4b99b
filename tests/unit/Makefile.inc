# Single files of the provider, where no fi_* call shows what matters.
check_PROGRAMS += tests/unit/watch
TESTS += tests/unit/watch
tests_unit_watch_SOURCES = tests/unit/watch.c tests/support/tap.c tests/support/tap.h \
	src/base/host.c src/base/inquiry.c src/base/log.c src/base/thread.c src/memory/watch.c
tests_unit_watch_CFLAGS = $(AM_CFLAGS)
tests_unit_watch_LDADD = $(FABRIC_LIBS)

check_PROGRAMS += tests/unit/secret
TESTS += tests/unit/secret
tests_unit_secret_SOURCES = tests/unit/secret.c tests/support/tap.c tests/support/tap.h \
	src/base/secret.c
tests_unit_secret_CFLAGS = $(AM_CFLAGS)

check_PROGRAMS += tests/unit/match
TESTS += tests/unit/match
tests_unit_match_SOURCES = tests/unit/match.c tests/support/tap.c tests/support/tap.h \
	src/base/check.c src/base/map.c src/base/table.c \
	src/match/match.c src/match/messages.c src/match/receives.c
tests_unit_match_CFLAGS = $(AM_CFLAGS) -DBRAID_CHECKED $(SANITIZE_CFLAGS)
