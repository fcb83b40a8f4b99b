# The PML is built for the tests, and is not installed. The path only makes libtool build a shared
# object.
if HAVE_OPENMPI_HEADERS
check_LTLIBRARIES += src/ompi/mca_pml_braid.la
endif
src_ompi_mca_pml_braid_la_SOURCES = src/ompi/component.c src/ompi/front.h src/ompi/messages.c \
	src/ompi/packing.c src/ompi/peers.c src/ompi/request.c
src_ompi_mca_pml_braid_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENMPI_CPPFLAGS)
src_ompi_mca_pml_braid_la_CFLAGS = $(fast_flags) $(OPENMPI_CFLAGS)
src_ompi_mca_pml_braid_la_LDFLAGS = $(module_flags) -rpath /nowhere -Wl,src/.libs/libbraid.so \
	-Wl,-rpath,'$$ORIGIN/../../.libs'
src_ompi_mca_pml_braid_la_LIBADD = $(MPI_LIBS) -lopen-pal
EXTRA_src_ompi_mca_pml_braid_la_DEPENDENCIES = src/libbraid.la
