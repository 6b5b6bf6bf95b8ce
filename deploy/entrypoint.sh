#!/bin/sh
set -eu
# numba reads its cache only from a folder that it can write to, and the image may be read-only.
mkdir -p "$NUMBA_CACHE_DIR"
cp -R --no-preserve=mode "$(dirname "$0")/../kernels/." "$NUMBA_CACHE_DIR"
exec flowshift "$@"
