ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir) \
	$(FABRIC_CFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS) $(PMIX_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARN_CFLAGS)

# The simulator builds these too, and supplies its own host_sources.
portable_sources = \
	src/base/host.h pmix/client.h

host_sources =

EXTRA_DIST = autogen.sh
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =

include tests/sim/Makefile.inc
include mpi-tests/Makefile.inc
include contrib/Makefile.inc
