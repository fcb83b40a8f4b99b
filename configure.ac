AC_PREREQ([2.69])
AC_INIT([braid], [0.1.0])
AC_CONFIG_SRCDIR([src/fabric/provider.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux/m4])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
dnl Debian's ar warns about the default, cru.
: "${AR_FLAGS=cr}"
AC_SUBST([ARFLAGS], [cr])
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AC_C_BIGENDIAN([AC_MSG_ERROR([braid's wire format needs a little-endian machine])], [:], [:], [:])

dnl BRAID_REQUIRE(VARIABLE, pkg-config module, Debian package, RPM package)
AC_DEFUN([BRAID_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [], [braid_missing="$braid_missing
  $2: install $3 (Debian) or $4 (RPM)"])])
AS_IF([test -z "$PKG_CONFIG"], [braid_missing="
  pkg-config: install pkgconf"])
BRAID_REQUIRE([FABRIC], [libfabric >= 1.17], [libfabric-dev], [libfabric-devel])
BRAID_REQUIRE([VERBS], [libibverbs >= 1.13], [libibverbs-dev], [rdma-core-devel])
BRAID_REQUIRE([HWLOC], [hwloc >= 2.1], [libhwloc-dev], [hwloc-devel])
BRAID_REQUIRE([PMIX], [pmix >= 3.2], [libpmix-dev], [pmix-devel])
AS_IF([test -n "$braid_missing"], [AC_MSG_ERROR([these were not found:$braid_missing])])
AC_SEARCH_LIBS([dlopen], [dl])

dnl BRAID_TRY_FLAGS(VARIABLE, flags): sets VARIABLE if a program links with them.
AC_DEFUN([BRAID_TRY_FLAGS], [
	AC_MSG_CHECKING([whether $CC accepts $2])
	braid_saved_cflags=$CFLAGS
	CFLAGS="$CFLAGS -Werror $2"
	AC_LINK_IFELSE([AC_LANG_PROGRAM()],
		[$1="$2"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
	CFLAGS=$braid_saved_cflags
	AC_SUBST([$1])])
dnl The fast path crosses several modules; link-time optimisation inlines through them.
BRAID_TRY_FLAGS([LTO_CFLAGS], [-flto=auto])
dnl A wide load of fields that were just stored one by one waits for all earlier stores, and those
dnl to shared memory are slow.
BRAID_TRY_FLAGS([SCALAR_CFLAGS], [-fno-tree-slp-vectorize])
dnl Without this, x86 compilers turn a prefetch for writing into one for reading.
BRAID_TRY_FLAGS([PREFETCH_CFLAGS], [-mprfchw])
dnl Calls into the core, and within it, take no detour through a table of stubs.
BRAID_TRY_FLAGS([DIRECT_CFLAGS], [-fno-plt -fno-semantic-interposition])
BRAID_TRY_FLAGS([SANITIZE_CFLAGS], [-fsanitize=address,undefined -fno-sanitize-recover=all])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARN_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
AS_IF([test "x$enable_werror" = xyes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

dnl Only the MPI test programs and the PML need MPI.
PKG_CHECK_MODULES([MPI], [ompi-c], [have_mpi=yes], [have_mpi=no])
AM_CONDITIONAL([HAVE_MPI], [test "x$have_mpi" = xyes])

dnl The PML needs the internal headers of Open MPI 4.1, whose warnings are not ours.
OPENMPI_CPPFLAGS=`echo "$MPI_CFLAGS" | sed 's/-I/-isystem /g'`
AC_SUBST([OPENMPI_CPPFLAGS])
dnl Its inline lists use a 16-byte exchange on x86.
BRAID_TRY_FLAGS([OPENMPI_CFLAGS], [-mcx16])
braid_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OPENMPI_CPPFLAGS"
AC_MSG_CHECKING([for the internal headers of Open MPI 4.1])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <ompi/mca/pml/pml.h>]],
		[[_Static_assert(OMPI_MAJOR_VERSION == 4 && OMPI_MINOR_VERSION == 1, "");]])],
	[have_openmpi_headers=yes], [have_openmpi_headers=no])
AC_MSG_RESULT([$have_openmpi_headers])
CPPFLAGS=$braid_saved_cppflags
AM_CONDITIONAL([HAVE_OPENMPI_HEADERS], [test "x$have_openmpi_headers" = xyes])

AC_DEFINE_UNQUOTED([BRAID_VERSION_MAJOR], [`echo $PACKAGE_VERSION | cut -d. -f1`])
AC_DEFINE_UNQUOTED([BRAID_VERSION_MINOR], [`echo $PACKAGE_VERSION | cut -d. -f2`])
AC_CONFIG_FILES([Makefile src/core/release.map])
AC_OUTPUT
