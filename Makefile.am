ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir) \
	$(FABRIC_CFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS) $(PMIX_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARN_CFLAGS)

# The simulator builds these too, and supplies its own host_sources.
portable_sources = \
	src/base/buffer.c src/base/buffer.h src/base/common.h src/base/host.h src/base/ip.c \
	src/base/ip.h src/base/list.h src/base/lock.c src/base/lock.h src/base/log.c \
	src/base/log.h src/base/map.c src/base/map.h src/base/misspelling.c src/base/pool.h \
	src/base/secret.c src/base/secret.h src/base/settings.c src/base/settings.h \
	src/base/table.c src/base/table.h src/base/waiter.c src/base/waiter.h \
	src/rail/discovery.h src/rail/events.c src/rail/interface.c src/rail/locality.c \
	src/rail/port.c src/rail/rail.c src/rail/rail.h \
	src/memory/cache.c src/memory/cache.h src/memory/region.c src/memory/region.h \
	src/memory/watch.h \
	src/link/link.h src/link/queues.c src/link/queues.h src/link/rc.c src/link/rc.h \
	src/link/rc_transfer.c src/link/shm.c src/link/shm.h src/link/shm_layout.h \
	src/link/shm_pull.c src/link/shm_ring.c src/link/shm_socket.c src/link/shm_socket.h \
	src/link/socket.c src/link/socket.h src/link/source.c src/link/source.h src/link/ud.c \
	src/link/udp.c \
	src/channel/call.c src/channel/call.h src/channel/channel.c src/channel/channel.h \
	src/channel/datagram.c src/channel/departed.c src/channel/directory.c src/channel/door.c \
	src/channel/dormancy.c src/channel/farewell.c src/channel/hub.c src/channel/inbound.c \
	src/channel/lane.c src/channel/listener.c src/channel/loss.c src/channel/outage.c \
	src/channel/outbound.c src/channel/pace.c src/channel/path.c src/channel/progress.c \
	src/channel/promotion.c src/channel/record.c src/channel/record.h src/channel/remote.h \
	src/channel/reorder.c src/channel/search.c src/channel/spread.c src/channel/status.c \
	src/channel/stripe.c src/channel/timer.c src/channel/transfer.c src/channel/visit.c \
	src/channel/wire.h \
	src/ops/access.c src/ops/area.h src/ops/arithmetic.c src/ops/arithmetic.h \
	src/ops/arrival.c src/ops/completions.c src/ops/completions.h src/ops/connection.c \
	src/ops/connection.h src/ops/counter.h src/ops/delivery.c src/ops/engine.c \
	src/ops/engine.h src/ops/frames.h src/ops/index.c src/ops/keys.c src/ops/matcher.c \
	src/ops/multi.c src/ops/names.c src/ops/pump.c src/ops/receive.c src/ops/receive.h \
	src/ops/restraint.c src/ops/send.c src/ops/service.c src/ops/state.h \
	src/ops/unexpected.c src/ops/waits.c \
	src/fabric/address.c src/fabric/address.h src/fabric/atomic.c src/fabric/av.c \
	src/fabric/av.h src/fabric/av_insert.c src/fabric/av_source.c src/fabric/cntr.c \
	src/fabric/connection.c src/fabric/cq.c src/fabric/domain.c src/fabric/endpoint.c \
	src/fabric/endpoint.h src/fabric/eq.c src/fabric/fork.c src/fabric/fork.h \
	src/fabric/info.c src/fabric/message.c src/fabric/mr.c src/fabric/nic.c src/fabric/nic.h \
	src/fabric/objects.h src/fabric/passive.c src/fabric/places.c src/fabric/places.h \
	src/fabric/poll.c src/fabric/progress.c src/fabric/progress.h src/fabric/provider.c \
	src/fabric/rma.c src/fabric/shared.c src/fabric/unsupported.c src/fabric/unsupported.h \
	src/fabric/wait.c src/fabric/wait.h \
	pmix/client.h

host_sources = src/base/host.c src/base/inquiry.c src/base/inquiry.h src/memory/watch.c pmix/client.c

# libpmix is not linked; pmix/client.c says why. PMIx may call back after libfabric has unloaded
# its providers, so the library stays mapped.
providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = src/libbraid-fi.la
src_libbraid_fi_la_SOURCES = $(portable_sources) $(host_sources)
src_libbraid_fi_la_CFLAGS = $(AM_CFLAGS) $(LTO_CFLAGS) $(SCALAR_CFLAGS) $(PREFETCH_CFLAGS)
src_libbraid_fi_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,nodelete -Wl,-z,defs
src_libbraid_fi_la_LIBADD = $(FABRIC_LIBS) $(VERBS_LIBS) $(HWLOC_LIBS)

install-data-hook:
	rm -f $(DESTDIR)$(providerdir)/libbraid-fi.la
uninstall-hook:
	rm -f $(DESTDIR)$(providerdir)/libbraid-fi.so

dist_man7_MANS = man/fi_braid.7
dist_doc_DATA = LICENSE README.md
pagesdir = $(docdir)/docs
dist_pages_DATA = docs/architecture.md docs/examples.md docs/install.md docs/limits.md \
	docs/moving.md docs/performance.md docs/runtimes.md docs/simulator.md docs/testing.md \
	docs/troubleshooting.md docs/validating.md docs/wire.md docs/ip.svg docs/node.svg
dist_pkgdata_DATA = contrib/braid.lua
EXTRA_DIST = autogen.sh debian .clang-format .clang-tidy
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
MOSTLYCLEANFILES =

include src/tools/Makefile.inc
include tests/unit/Makefile.inc
include tests/sim/Makefile.inc
include tests/provider/Makefile.inc
include tests/fuzz/Makefile.inc
include mpi-tests/Makefile.inc
include examples/Makefile.inc
include contrib/Makefile.inc
