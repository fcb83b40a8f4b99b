# A stand-in for CUDA's driver. libtool builds a shared library for checks only if it has an -rpath.
check_LTLIBRARIES += tests/cuda/libcuda.la
tests_cuda_libcuda_la_SOURCES = tests/cuda/driver.h \
	tests/cuda/stand_in/contexts.c \
	tests/cuda/stand_in/copies.c \
	tests/cuda/stand_in/internal.h \
	tests/cuda/stand_in/kernels.c \
	tests/cuda/stand_in/memory.c \
	tests/cuda/stand_in/sharing.c \
	tests/cuda/stand_in/streams.c
tests_cuda_libcuda_la_LDFLAGS = -shared -version-info 1 -rpath /nowhere

cuda_behaviour_sources = tests/support/tap.c tests/support/tap.h \
	mpi-tests/support/buffer.c mpi-tests/support/buffer.h \
	tests/cuda/behaviour/contexts.c \
	tests/cuda/behaviour/copies.c \
	tests/cuda/behaviour/main.c \
	tests/cuda/behaviour/pointers.c \
	tests/cuda/behaviour/rig.c tests/cuda/behaviour/rig.h \
	tests/cuda/behaviour/sharing.c
link_cuda = -Wl,--no-as-needed,tests/cuda/.libs/libcuda.so

# Both are linked against the stand-in. Only the first is told where it is, so the second loads the
# libcuda.so.1 of the machine that it is copied to.
check_PROGRAMS += tests/cuda/on-stand-in tests/cuda/on-gpu
TESTS += tests/cuda/on-stand-in
tests_cuda_on_stand_in_SOURCES = $(cuda_behaviour_sources)
tests_cuda_on_stand_in_LDFLAGS = $(link_cuda) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/.libs'
EXTRA_tests_cuda_on_stand_in_DEPENDENCIES = tests/cuda/libcuda.la

tests_cuda_on_gpu_SOURCES = $(cuda_behaviour_sources)
tests_cuda_on_gpu_LDFLAGS = $(link_cuda)
EXTRA_tests_cuda_on_gpu_DEPENDENCIES = tests/cuda/libcuda.la
