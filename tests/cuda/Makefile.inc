# A stand-in for CUDA's driver. libtool builds a shared library for checks only if it has an -rpath.
check_LTLIBRARIES += tests/cuda/libcuda.la
tests_cuda_libcuda_la_SOURCES = tests/cuda/driver.h \
	tests/cuda/stand_in/contexts.c \
	tests/cuda/stand_in/control.h \
	tests/cuda/stand_in/copies.c \
	tests/cuda/stand_in/internal.h \
	tests/cuda/stand_in/kernels.c \
	tests/cuda/stand_in/memory.c \
	tests/cuda/stand_in/queries.c \
	tests/cuda/stand_in/sharing.c \
	tests/cuda/stand_in/streams.c
tests_cuda_libcuda_la_LDFLAGS = -shared -version-info 1 -rpath /nowhere

check_LTLIBRARIES += tests/cuda/libcudart.la
tests_cuda_libcudart_la_SOURCES = tests/cuda/stand_in/runtime.c
tests_cuda_libcudart_la_LDFLAGS = -shared -avoid-version -rpath /nowhere
tests_cuda_libcudart_la_LIBADD = tests/cuda/libcuda.la
EXTRA_DIST += tests/cuda/validate

# A copy of a program that lacks the stand-in beside it loads the libcuda.so.1 of its machine.
link_cuda = -Wl,--no-as-needed,tests/cuda/.libs/libcuda.so \
	-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../cuda/.libs'
cuda_rig = tests/cuda/behaviour/rig.c tests/cuda/behaviour/rig.h

check_PROGRAMS += tests/cuda/driver
TESTS += tests/cuda/driver
tests_cuda_driver_SOURCES = $(cuda_rig) tests/support/tap.c tests/support/tap.h \
	mpi-tests/support/buffer.c mpi-tests/support/buffer.h \
	tests/cuda/behaviour/contexts.c \
	tests/cuda/behaviour/copies.c \
	tests/cuda/behaviour/main.c \
	tests/cuda/behaviour/pointers.c \
	tests/cuda/behaviour/sharing.c
tests_cuda_driver_LDFLAGS = $(link_cuda)
EXTRA_tests_cuda_driver_DEPENDENCIES = tests/cuda/libcuda.la

# As with the other provider tests, each tests the link that it is named after.
cuda_traffic_sources = $(cuda_rig) $(provider_test_support) \
	tests/provider/support/process.c tests/provider/support/process.h \
	tests/cuda/traffic/accesses.c \
	tests/cuda/traffic/application.c \
	tests/cuda/traffic/main.c \
	tests/cuda/traffic/messages.c \
	tests/cuda/traffic/placed.c tests/cuda/traffic/placed.h \
	tests/cuda/traffic/speed.c
check_PROGRAMS += tests/cuda/over-shm tests/cuda/over-udp tests/cuda/over-rc
TESTS += tests/cuda/over-shm tests/cuda/over-udp
tests_cuda_over_shm_SOURCES = $(cuda_traffic_sources)
tests_cuda_over_shm_LDFLAGS = $(link_cuda)
tests_cuda_over_shm_LDADD = $(FABRIC_LIBS)
EXTRA_tests_cuda_over_shm_DEPENDENCIES = tests/cuda/libcuda.la
tests_cuda_over_udp_SOURCES = $(cuda_traffic_sources)
tests_cuda_over_udp_LDFLAGS = $(link_cuda)
tests_cuda_over_udp_LDADD = $(FABRIC_LIBS)
EXTRA_tests_cuda_over_udp_DEPENDENCIES = tests/cuda/libcuda.la
tests_cuda_over_rc_SOURCES = $(cuda_traffic_sources)
tests_cuda_over_rc_LDFLAGS = $(link_cuda)
tests_cuda_over_rc_LDADD = $(FABRIC_LIBS)
EXTRA_tests_cuda_over_rc_DEPENDENCIES = tests/cuda/libcuda.la
