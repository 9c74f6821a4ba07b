#!/bin/sh
# A short training, and the kernels' tests, on an emulated arm64. Nothing is installed on the host.
# It needs Debian 12 on x86-64, and `pip install uv`. Usage: recipes/arm64/run.sh [arguments of pytest]
set -eu
work=$PWD/results/runs/arm64
root=$work/root

# Usage: unpack ARCHITECTURE PACKAGE...
unpack() {
    state=$work/apt-$1
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    options="-qq -o APT::Architecture=$1 -o APT::Architectures=$1 -o Dir::Cache=$state
        -o Dir::State::Lists=$state/lists -o Dir::State::Status=$state/status"
    shift
    apt-get $options update
    apt-get $options install --download-only --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$root"
    done
}

if [ ! -f "$work/ready" ]; then
    unpack amd64 qemu-user-static
    unpack arm64 python3.11 libstdc++6 libgomp1
    # Later versions of torch bring CUDA to Arm too.
    uv pip install --quiet --target "$work/site" --python-version 3.11 \
        --python-platform aarch64-manylinux_2_28 --requirements pyproject.toml \
        torch==2.9.0 torchaudio==2.9.0 hypothesis pytest
    uv pip install --quiet --target "$work/site" --no-deps .
    # LLVM would otherwise read the host's processor.
    mkdir -p "$root/proc"
    printf 'processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n' \
        >"$root/proc/cpuinfo"
    touch "$work/ready"
fi

emulated() {
    PYTHONPATH=$PWD:$work/site VINN_CACHE_DIR=$work/cache OMP_NUM_THREADS=1 \
        "$root/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3.11" "$@"
}

short="train --force model.size=8 trainer.max_epochs=2 optimizer.lr=0.03"
vinn $short "runs_dir=$work/native"
emulated -m vinn_cli $short "runs_dir=$work/emulated"
cut -d, -f1,3- "$work"/native/*/history.csv "$work"/emulated/*/history.csv
# That one test starts a second Python, which the host cannot run.
emulated -m pytest -q tests/backends/cpu -k "not test_a_plain_run_loads_no_compiler" "$@"
