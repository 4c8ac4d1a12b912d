#!/usr/bin/env bash
# Checks gpucx on a machine with an NVIDIA GPU, straight from the checkout: no install, no network.
#
#     scripts/check-gpu.sh [tests] [sanitize] [bench]      (default: all three)
#
# A stage that fails does not stop the next. PYTHON names the interpreter.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
python=${PYTHON:-python3}

tests() {
    "$python" -m pytest -m gpu -q --durations=5
}

# Without CuPy's pool each array is an allocation of its own, whose bounds the sanitizer knows.
sanitize() {
    local tool status=0
    for tool in memcheck racecheck initcheck synccheck; do
        compute-sanitizer --tool "$tool" --error-exitcode 1 "$python" -c \
            'import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main())' \
            -m gpu -q tests/backends/cuda/test_searches.py tests/backends/cuda/test_matrices.py \
            -k 'clusters or pieces or (grpf and None) or stored or contingency' || status=1
    done
    return $status
}

bench() {
    "$python" -m benchmarks.gpu
}

[ $# -gt 0 ] || set -- tests sanitize bench
for stage; do
    case $stage in
        tests | sanitize | bench) ;;
        *) echo "usage: $0 [tests] [sanitize] [bench]" >&2 && exit 2 ;;
    esac
done

"$python" -c '
import sys, gpucx
try:
    print(gpucx.backends.CudaBackend().describe())
except gpucx.BackendUnavailableError as error:
    sys.exit(str(error))' || exit

failed=()
for stage; do
    echo "== $stage"
    "$stage" || failed+=("$stage")
done
if [ ${#failed[@]} -gt 0 ]; then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
