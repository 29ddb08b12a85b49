# Sourced by the scripts that measure: fetches the models, and lets later steps run when one fails.
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

python -m tests.support.models target/models
ORT_DYLIB_PATH=$(python -c 'from tests.support import command; print(command.onnxruntime_library())')
export ORT_DYLIB_PATH

install=(-m pip install --quiet --disable-pip-version-check --constraint tests/requirements.txt markdown-it-py pytest)
torch_python=target/torch-venv/bin/python

# Exports the usual models with torch, which gets a virtual environment of its own. Arguments are further packages.
export_models() {
    python3 -m venv target/torch-venv
    "$torch_python" "${install[@]}" --requirement tests/peers/requirements-torch.txt onnxruntime "$@"
    "$torch_python" -m tests.benchmarks.export_llama target/models
    "$torch_python" -m tests.benchmarks.export_architectures target/architectures
}

failed=()
step() {
    printf '\n## %s\n\n' "$*"
    "$@" || failed+=("$*")
}

finish() {
    ((${#failed[@]} == 0)) || { printf 'failed, or missed a target: %s\n' "${failed[@]}" >&2 && exit 1; }
}
