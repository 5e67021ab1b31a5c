# shellcheck shell=bash
# Installs conda-forge's newest rdma-core, UCX and libfabric for the suite, in the current folder.
if command -v micromamba >/dev/null; then
	micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels --channel conda-forge \
		rdma-core ucx libfabric
fi
