# `make check` builds these, and tests/system/suites/types runs them.
check_PROGRAMS += examples/datagram examples/pool examples/ring examples/server
examples_datagram_LDADD = $(FABRIC_LIBS)
examples_pool_LDADD = $(FABRIC_LIBS)
examples_ring_LDADD = $(FABRIC_LIBS)
examples_server_LDADD = $(FABRIC_LIBS)
EXTRA_DIST += examples/common.h
