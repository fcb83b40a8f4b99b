# Untested: it parses with rpmspec, but has not been built on an RPM distribution.
# rpmbuild -tb braid-VERSION.tar.gz
Name:           braid
Version:        0.1.0
Release:        1%{?dist}
Summary:        RDMA transport for MPI, as a libfabric provider
License:        MIT
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  gcc make pkgconfig
BuildRequires:  libfabric-devel >= 1.17
BuildRequires:  rdma-core-devel
BuildRequires:  hwloc-devel >= 2.1
BuildRequires:  pmix-devel >= 3.2
Recommends:     pmix

%description
braid carries Open MPI, MPICH and Intel MPI over InfiniBand, RoCE, shared
memory and UDP. It stripes over several NICs, and keeps a job alive when one
of them fails.

%prep
%setup -q

%build
%configure --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install

%files
%{_bindir}/braid-*
%{_libexecdir}/%{name}
%{_libdir}/%{name}
%{_libdir}/libfabric/libbraid-fi.so
%{_datadir}/%{name}
%{_mandir}/man1/braid-*.1*
%{_mandir}/man7/fi_braid.7*
%doc %{_docdir}/%{name}
