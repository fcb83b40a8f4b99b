# Both components are one object under two names, since they share the PML's state. They go in a
# folder for their build of Open MPI, beside the chooser. choice.h has that layout.
chooserdir = $(pkglibdir)/openmpi
componentsdir = $(chooserdir)/$(OPENMPI_FINGERPRINT)
if HAVE_OPENMPI_HEADERS
chooser_LTLIBRARIES = src/ompi/mca_hook_braid.la
components_LTLIBRARIES = src/ompi/mca_pml_braid.la

install-components-links: install-chooserLTLIBRARIES install-componentsLTLIBRARIES
	rm -f $(DESTDIR)$(chooserdir)/*.la $(DESTDIR)$(componentsdir)/*.la
	ln -sf mca_pml_braid.so $(DESTDIR)$(componentsdir)/mca_osc_braid.so

# The build tree has the same layout, by links.
components-links:
	@$(MKDIR_P) src/braid/openmpi/$(OPENMPI_FINGERPRINT)
	@ln -sf ../.libs/libbraid.so src/braid
	@ln -sf ../../ompi/.libs/mca_hook_braid.so src/braid/openmpi
	@for name in pml osc; do ln -sf ../../../ompi/.libs/mca_pml_braid.so \
		src/braid/openmpi/$(OPENMPI_FINGERPRINT)/mca_$${name}_braid.so; done
else
install-components-links components-links:
endif
.PHONY: install-components-links components-links

src_ompi_mca_hook_braid_la_SOURCES = src/ompi/chooser.c src/ompi/choice.h src/base/fingerprint.c
src_ompi_mca_hook_braid_la_CFLAGS = $(AM_CFLAGS)
src_ompi_mca_hook_braid_la_LDFLAGS = $(module_flags)

src_ompi_mca_pml_braid_la_SOURCES = src/base/mapping.c src/base/mapping.h src/base/selection.h \
	src/ompi/accelerator.c src/ompi/component.c src/ompi/front.h src/ompi/packing.c src/ompi/peers.c \
	src/ompi/progress.c src/ompi/receive.c src/ompi/reports.c src/ompi/request.c \
	src/ompi/selection.c src/ompi/send.c src/ompi/strides.c \
	src/ompi/osc/access.c src/ompi/osc/accumulate.c src/ompi/osc/elements.h \
	src/ompi/osc/epochs.c src/ompi/osc/locks.c \
	src/ompi/osc/pieces.c src/ompi/osc/staging.c src/ompi/osc/transfer.c \
	src/ompi/osc/window.c src/ompi/osc/window.h
src_ompi_mca_pml_braid_la_CPPFLAGS = $(OPENMPI_CPPFLAGS) $(AM_CPPFLAGS)
src_ompi_mca_pml_braid_la_CFLAGS = $(fast_flags) $(OPENMPI_CFLAGS)
src_ompi_mca_pml_braid_la_LDFLAGS = $(module_flags) -Wl,src/.libs/libbraid.so \
	-Wl,-rpath,'$$ORIGIN/../../../$(PACKAGE)'
src_ompi_mca_pml_braid_la_LIBADD = $(OPENMPI_LIBS)
EXTRA_src_ompi_mca_pml_braid_la_DEPENDENCIES = src/libbraid.la
