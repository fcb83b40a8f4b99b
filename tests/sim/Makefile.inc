# The simulator: the provider's portable sources over models of the host, PMIx, verbs and sockets.
sim_sources = \
	tests/sim/core/counters.h \
	tests/sim/core/engine.c \
	tests/sim/core/engine.h \
	tests/sim/core/process.c \
	tests/sim/core/process.h \
	tests/sim/core/queue.c \
	tests/sim/core/queue.h \
	tests/sim/core/runner.c \
	tests/sim/core/runner.h \
	tests/sim/core/sanitizer.h \
	tests/sim/model/cluster.c \
	tests/sim/model/cluster.h \
	tests/sim/model/datagrams.c \
	tests/sim/model/errand.c \
	tests/sim/model/fabric.h \
	tests/sim/model/heap.c \
	tests/sim/model/heap.h \
	tests/sim/model/host.c \
	tests/sim/model/inquiry.c \
	tests/sim/model/interfaces.c \
	tests/sim/model/launcher.h \
	tests/sim/model/local.c \
	tests/sim/model/netdev.c \
	tests/sim/model/network.c \
	tests/sim/model/network.h \
	tests/sim/model/notices.c \
	tests/sim/model/notices.h \
	tests/sim/model/outage.c \
	tests/sim/model/outage.h \
	tests/sim/model/pmix.c \
	tests/sim/model/refusals.c \
	tests/sim/model/refusals.h \
	tests/sim/model/resolver.c \
	tests/sim/model/sockets.c \
	tests/sim/model/sockets.h \
	tests/sim/model/ticker.c \
	tests/sim/model/ticker.h \
	tests/sim/model/watch.c \
	tests/sim/verbs/completion.c \
	tests/sim/verbs/control.h \
	tests/sim/verbs/device.c \
	tests/sim/verbs/extended.c \
	tests/sim/verbs/faults.c \
	tests/sim/verbs/memory.c \
	tests/sim/verbs/objects.h \
	tests/sim/verbs/path.c \
	tests/sim/verbs/placement.c \
	tests/sim/verbs/port.c \
	tests/sim/verbs/qp.c \
	tests/sim/verbs/rc.c \
	tests/sim/verbs/receive.c \
	tests/sim/verbs/send.c \
	tests/sim/verbs/ud.c \
	tests/sim/driver/access.c \
	tests/sim/driver/audit.c \
	tests/sim/driver/buffer.c \
	tests/sim/driver/buffer.h \
	tests/sim/driver/completion.c \
	tests/sim/driver/connection.c \
	tests/sim/driver/counters.c \
	tests/sim/driver/effect.c \
	tests/sim/driver/endpoint.c \
	tests/sim/driver/job.c \
	tests/sim/driver/job.h \
	tests/sim/driver/multi.c \
	tests/sim/driver/operation.c \
	tests/sim/driver/operation.h \
	tests/sim/driver/region.c \
	tests/sim/driver/region.h \
	tests/sim/driver/waiting.c \
	tests/sim/rules/addressing.c \
	tests/sim/rules/behaviour.c \
	tests/sim/rules/connections.c \
	tests/sim/rules/requests.c \
	tests/sim/rules/rig.c \
	tests/sim/rules/rig.h \
	tests/sim/rules/teardown.c \
	tests/sim/rules/writes.c \
	tests/sim/scenarios/accesses.c \
	tests/sim/scenarios/asking.c \
	tests/sim/scenarios/asking.h \
	tests/sim/scenarios/census.c \
	tests/sim/scenarios/bootstrap.c \
	tests/sim/scenarios/calls.c \
	tests/sim/scenarios/closing.c \
	tests/sim/scenarios/connections.c \
	tests/sim/scenarios/copies.c \
	tests/sim/scenarios/departures.c \
	tests/sim/scenarios/bootstrap_ports.c \
	tests/sim/scenarios/devices.c \
	tests/sim/scenarios/rendezvous.c \
	tests/sim/scenarios/revival.c \
	tests/sim/scenarios/failover.c \
	tests/sim/scenarios/flows.c \
	tests/sim/scenarios/gpus.c \
	tests/sim/scenarios/guest.c \
	tests/sim/scenarios/idleness.c \
	tests/sim/scenarios/load.c \
	tests/sim/scenarios/locality.c \
	tests/sim/scenarios/multi.c \
	tests/sim/scenarios/networks.c \
	tests/sim/scenarios/progress.c \
	tests/sim/scenarios/rails.c \
	tests/sim/scenarios/refusals.c \
	tests/sim/scenarios/registrations.c \
	tests/sim/scenarios/settings.c \
	tests/sim/scenarios/stage.c \
	tests/sim/scenarios/stage.h \
	tests/sim/scenarios/strangers.c \
	tests/sim/scenarios/striping.c \
	tests/sim/scenarios/thrift.c \
	tests/sim/scenarios/unreliable.c \
	tests/sim/scenarios/waits.c \
	tests/sim/random/accesses.c \
	tests/sim/random/cluster.c \
	tests/sim/random/faults.c \
	tests/sim/random/jobs.c \
	tests/sim/random/layouts.c \
	tests/sim/random/rail_cluster.c \
	tests/sim/random/rail_faults.c \
	tests/sim/random/rail_jobs.c \
	tests/sim/random/rails.h \
	tests/sim/random/random.h \
	tests/sim/random/rounds.c \
	tests/sim/random/steps.c \
	tests/sim/random/workload.c \
	tests/sim/scale/census.c \
	tests/sim/scale/churn.c \
	tests/sim/scale/costs.c \
	tests/sim/scale/crowd.c \
	tests/sim/scale/crowd.h \
	tests/sim/scale/flood.c \
	tests/sim/scale/huge.c \
	tests/sim/scale/pair.c tests/sim/scale/pair.h \
	tests/sim/scale/peers.c \
	tests/sim/scale/permutation.c \
	tests/sim/scale/timed.c \
	tests/sim/scale/storms.c \
	tests/support/tap.c tests/support/tap.h \
	src/tools/command.c src/tools/text.c $(verdict_sources)

check_LIBRARIES = tests/sim/libprovider.a tests/sim/libprovider-sanitized.a
sim_provider_flags = $(AM_CFLAGS) -DBRAID_CHECKED -DSIM_IN_PROVIDER -include tests/sim/model/heap.h
tests_sim_libprovider_a_SOURCES = $(provider_sources) $(portable_sources)
tests_sim_libprovider_a_CFLAGS = $(sim_provider_flags)
tests_sim_libprovider_sanitized_a_SOURCES = $(provider_sources) $(portable_sources)
tests_sim_libprovider_sanitized_a_CFLAGS = $(sim_provider_flags) $(SANITIZE_CFLAGS)

# Each has a SIM_WRAP in tests/sim/model.
sim_wrapped = \
	-Wl,--wrap=socket,--wrap=bind,--wrap=connect,--wrap=close,--wrap=poll \
	-Wl,--wrap=getsockname,--wrap=getsockopt,--wrap=setsockopt \
	-Wl,--wrap=sendto,--wrap=sendmmsg,--wrap=recvmmsg,--wrap=recvmsg \
	-Wl,--wrap=getifaddrs,--wrap=freeifaddrs,--wrap=if_indextoname,--wrap=if_nametoindex \
	-Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo \
	-Wl,--wrap=mmap,--wrap=munmap,--wrap=process_vm_readv,--wrap=eventfd_write \
	-Wl,--wrap=hwloc_topology_init,--wrap=sched_getaffinity \
	-Wl,--wrap=pthread_mutex_lock

# Without libibverbs, a verbs call that the model lacks is a link error.
sim_libraries = $(FABRIC_LIBS) $(HWLOC_LIBS)

check_PROGRAMS += tests/sim/sim tests/sim/sim-sanitized
TESTS += tests/sim/sim-sanitized tests/sim/sim

tests_sim_sim_SOURCES = $(sim_sources)
tests_sim_sim_CFLAGS = $(AM_CFLAGS) -DBRAID_CHECKED
tests_sim_sim_LDFLAGS = $(sim_wrapped) $(link_cuda)
EXTRA_tests_sim_sim_DEPENDENCIES = tests/cuda/libcuda.la
tests_sim_sim_LDADD = tests/sim/libprovider.a $(sim_libraries)

tests_sim_sim_sanitized_SOURCES = $(sim_sources)
tests_sim_sim_sanitized_CFLAGS = $(tests_sim_sim_CFLAGS) $(SANITIZE_CFLAGS)
tests_sim_sim_sanitized_LDFLAGS = $(sim_wrapped) $(link_cuda)
EXTRA_tests_sim_sim_sanitized_DEPENDENCIES = tests/cuda/libcuda.la
tests_sim_sim_sanitized_LDADD = tests/sim/libprovider-sanitized.a $(sim_libraries)

EXTRA_DIST += tests/sim/mutants
