# The commands. Two of them hold a copy of the provider's own discovery, so as to agree with it.
bin_PROGRAMS = src/tools/braid-run src/tools/braid-info src/tools/braid-check
dist_man1_MANS = man/braid-run.1 man/braid-info.1 man/braid-check.1

noinst_LIBRARIES = src/tools/libshared.a
src_tools_libshared_a_SOURCES = \
	src/tools/command.c src/tools/command.h src/tools/json.c src/tools/json.h \
	src/tools/text.c src/tools/text.h src/wire/notes.c \
	src/base/ip.c src/base/log.c src/base/map.c src/base/misspelling.c src/base/settings.c \
	$(rail_sources) \
	$(host_sources)

src_tools_braid_run_SOURCES = src/tools/run/agent.c src/tools/run/environment.c \
	src/tools/run/line.c src/tools/run/main.c src/tools/run/program.c src/tools/run/route.c \
	src/tools/run/run.h
src_tools_braid_run_LDADD = src/tools/libshared.a

# Links that a module puts in front of MPI's own launchers. braid-run finds them beside its folder.
launcher_names = mpirun mpiexec
launcherdir = $(bindir)/../libexec/braid
all-local: components-links
	@$(MKDIR_P) src/libexec/braid
	@for name in $(launcher_names); do ln -sf ../../tools/braid-run src/libexec/braid/$$name; done
install-exec-hook:
	$(MKDIR_P) $(DESTDIR)$(launcherdir)
	for name in $(launcher_names); do \
		ln -sfr $(DESTDIR)$(bindir)/braid-run $(DESTDIR)$(launcherdir)/$$name; done
uninstall-local:
	rm -rf $(DESTDIR)$(launcherdir)
distclean-local:
	rm -rf src/libexec src/braid

# From notes to a verdict. The simulator runs these too.
verdict_sources = src/tools/job/differences.c src/tools/job/picture.c src/tools/job/picture.h \
	src/tools/job/rails.c src/tools/job/report.c src/tools/job/verdict.c src/tools/job/verdict.h \
	src/tools/job/words.c src/tools/job/words.h
src_tools_braid_info_SOURCES = src/tools/info/host.c src/tools/info/info.h src/tools/info/main.c \
	src/base/fingerprint.c src/base/fingerprint.h src/tools/info/rails.c src/tools/info/waits.c \
	src/tools/info/asking.c src/tools/info/counters.c src/tools/info/gpus.c $(vendor_sources) \
	 $(verdict_sources)
src_tools_braid_info_LDADD = src/tools/libshared.a $(FABRIC_LIBS) $(core_libraries)

src_tools_braid_check_SOURCES = src/tools/check/check.h src/tools/check/faults.c \
	src/tools/check/job.c src/tools/check/main.c src/tools/check/port.c \
	src/tools/check/report.c src/tools/check/schedule.c src/tools/check/standards.c \
	src/tools/check/trial.c
src_tools_braid_check_LDADD = $(src_tools_braid_info_LDADD)
