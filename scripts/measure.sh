# Sourced by the scripts that measure: fetches the models, and lets later steps run when one fails.
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

python -m tests.support.models target/models
ORT_DYLIB_PATH=$(python -c 'from tests.support import command; print(command.onnxruntime_library())')
export ORT_DYLIB_PATH

failed=()
step() {
    printf '\n## %s\n\n' "$*"
    "$@" || failed+=("$*")
}

finish() {
    ((${#failed[@]} == 0)) || { printf 'failed, or missed a target: %s\n' "${failed[@]}" >&2 && exit 1; }
}
