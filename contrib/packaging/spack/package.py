# For Spack 1.0 and later.
# Copy this directory into a package repository as "braid", and put the tarball of `make dist`
# beside this file. Then: spack checksum braid, and spack install braid.
from pathlib import Path

from spack.package import EnvironmentModifications, depends_on, license, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Braid(AutotoolsPackage):
    """An RDMA transport for MPI, as a libfabric provider."""

    url: str = (Path(__file__).resolve().parent / "braid-0.1.0.tar.gz").as_uri()

    license("MIT")
    version("0.1.0")

    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("libfabric@1.17:")
    depends_on("rdma-core")
    depends_on("hwloc@2.1:")
    depends_on("pmix@3.2:")

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("FI_PROVIDER_PATH", self.prefix.lib.libfabric)
