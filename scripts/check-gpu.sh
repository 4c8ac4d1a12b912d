#!/usr/bin/env bash
# Checks gpucx on a machine with an NVIDIA GPU, straight from the checkout: no install, no network.
#
#     scripts/check-gpu.sh FOLDER [bench] [tests] [sanitize]      (default: all three)
#
# Each stage writes FOLDER/STAGE.log, and is stopped before eight minutes. One that fails does not
# stop the next. PYTHON names the interpreter, and PYTEST_ADDOPTS passes options to pytest.
set -uo pipefail
usage() { echo "usage: $0 FOLDER [bench] [tests] [sanitize]" >&2 && exit 2; }

[ $# -gt 0 ] || usage
case $1 in bench | tests | sanitize) usage ;; esac
mkdir -p "$1" && folder=$(cd "$1" && pwd) || exit
shift
[ $# -gt 0 ] || set -- bench tests sanitize
for stage; do
    case $stage in bench | tests | sanitize) ;; *) usage ;; esac
done

cd "$(dirname "$0")/.." || exit
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
python=${PYTHON:-python3}
# The project's own options need pytest-xdist.
options=(-o addopts= --import-mode=importlib -p no:cacheprovider -m gpu -q --tb=short)

bench() {
    timeout 470 "$python" -m benchmarks.gpu
}

tests() {
    timeout 470 "$python" -m pytest "${options[@]}" --durations=5
}

# Without CuPy's pool each array is an allocation of its own, whose bounds the sanitizer knows.
sanitize() {
    local tool job jobs=() status=0
    for tool in memcheck racecheck initcheck synccheck; do
        (timeout 470 compute-sanitizer --tool "$tool" --error-exitcode 1 "$python" -c \
            'import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main())' \
            "${options[@]}" tests/backends/cuda/test_{searches,tensor,tree,gram,matrices}.py \
            -k 'random or pieces or ragged or round or launches or (grpf and None) or contingency' 2>&1 |
            sed -u "s/^/$tool: /") &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || status=1; done
    return $status
}

timeout 120 "$python" -m gpucx info --backend cuda 2>&1 | tee "$folder/info.log" || exit

failed=()
for stage; do
    echo "== $stage"
    "$stage" 2>&1 | tee "$folder/$stage.log" || failed+=("$stage")
done
if [ ${#failed[@]} -gt 0 ]; then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
