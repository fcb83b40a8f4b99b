check_PROGRAMS += tests/support/verdicts
tests_support_verdicts_SOURCES = tests/support/verdicts.c tests/support/tap.c tests/support/tap.h
EXTRA_DIST += tests/lint/modules
