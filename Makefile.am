ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir) \
	$(FABRIC_CFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS) $(PMIX_CFLAGS) \
	-DCONFIGURED_PREFIX='"$(prefix)"' -DCONFIGURED_ETC='"$(sysconfdir)"' \
	-DCONFIGURED_BIN='"$(bindir)"' -DCONFIGURED_CORE='"$(pkglibdir)"' \
	-DCONFIGURED_PROVIDER='"$(providerdir)"'
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARN_CFLAGS)

# The simulator builds the portable sources too, and supplies its own host sources.
portable_sources =
host_sources =
include src/base/Makefile.inc
include src/rail/Makefile.inc
include src/gpu/Makefile.inc
include src/memory/Makefile.inc
include src/link/Makefile.inc
include src/wire/Makefile.inc
include src/network/Makefile.inc
include src/path/Makefile.inc
include src/reliable/Makefile.inc
include src/bulk/Makefile.inc
include src/bootstrap/Makefile.inc
include src/channel/Makefile.inc
include src/census/Makefile.inc
include src/match/Makefile.inc
include src/send/Makefile.inc
include src/receive/Makefile.inc
include src/access/Makefile.inc
include src/engine/Makefile.inc
include src/core/Makefile.inc
include src/fabric/Makefile.inc
include pmix/Makefile.inc

# The core, which every front end links. The loader maps it once, whoever opens what. libpmix is not
# linked; pmix/client.c says why. PMIx may call back after a front end has been unloaded, so the
# libraries stay mapped.
module_flags = -module -avoid-version -shared -Wl,-z,nodelete -Wl,-z,defs
fast_flags = $(AM_CFLAGS) $(LTO_CFLAGS) $(SCALAR_CFLAGS) $(PREFETCH_CFLAGS) $(DIRECT_CFLAGS)
core_libraries = $(VERBS_LIBS) $(HWLOC_LIBS)
coredir = $(pkglibdir)
core_LTLIBRARIES = src/libbraid.la
src_libbraid_la_SOURCES = $(portable_sources) $(host_sources)
src_libbraid_la_CFLAGS = $(fast_flags)
src_libbraid_la_LDFLAGS = $(module_flags) -Wl,-Bsymbolic -Wl,--version-script=src/core/release.map
src_libbraid_la_LIBADD = $(core_libraries)
EXTRA_src_libbraid_la_DEPENDENCIES = src/core/release.map
# A front end finds the core beside it in the build tree, and in a folder next to its own when it is
# installed. libtool would write absolute paths instead, so it is not told of the link.
link_core = -Wl,src/.libs/libbraid.so -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../$(PACKAGE)'

providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = src/libbraid-fi.la
src_libbraid_fi_la_SOURCES = $(provider_sources)
src_libbraid_fi_la_CFLAGS = $(fast_flags)
src_libbraid_fi_la_LDFLAGS = $(module_flags) $(link_core)
src_libbraid_fi_la_LIBADD = $(FABRIC_LIBS)
EXTRA_src_libbraid_fi_la_DEPENDENCIES = src/libbraid.la

install-data-hook: install-components-links
	rm -f $(DESTDIR)$(providerdir)/libbraid-fi.la $(DESTDIR)$(pkglibdir)/libbraid.la
uninstall-hook:
	rm -f $(DESTDIR)$(providerdir)/libbraid-fi.so $(DESTDIR)$(pkglibdir)/libbraid.so
	rm -rf $(DESTDIR)$(chooserdir)

dist_man7_MANS = man/fi_braid.7
dist_doc_DATA = LICENSE NEWS README.md
pagesdir = $(docdir)/docs
dist_pages_DATA = docs/architecture.md docs/examples.md docs/gpus.md docs/install.md docs/limits.md \
	docs/moving.md docs/performance.md docs/programs.md docs/runtimes.md docs/simulator.md \
	docs/testing.md docs/troubleshooting.md docs/validating.md docs/wire.md docs/ip.svg
dist_pkgdata_DATA = contrib/braid.lua
EXTRA_DIST = CONTRIBUTING.md autogen.sh debian .clang-format .clang-tidy
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
MOSTLYCLEANFILES =

include src/ompi/Makefile.inc
include src/tools/Makefile.inc
include tests/support/Makefile.inc
include tests/unit/Makefile.inc
include tests/sim/Makefile.inc
include tests/provider/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/cuda/Makefile.inc
include mpi-tests/Makefile.inc
include examples/Makefile.inc
include tests/system/Makefile.inc
include contrib/Makefile.inc
