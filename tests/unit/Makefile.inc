# Single files of the provider, where the real kernel matters and no fi_* call reaches them.
check_PROGRAMS += tests/unit/watch
TESTS += tests/unit/watch
tests_unit_watch_SOURCES = tests/unit/watch.c tests/support/tap.c tests/support/tap.h \
	src/base/host.c src/base/log.c src/memory/watch.c
tests_unit_watch_CFLAGS = $(AM_CFLAGS)
tests_unit_watch_LDADD = $(FABRIC_LIBS)
