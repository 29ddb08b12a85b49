# Sourced by the other scripts: enters the repository, and a virtual environment with the pinned oracles.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ! cmp -s tests/requirements.txt .venv/requirements.txt; then
    python3 -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check -r tests/requirements.txt
    cp tests/requirements.txt .venv/requirements.txt
fi
export PATH="$PWD/.venv/bin:$PATH"
# The oracles load ONNX Runtime too, and it would report each run.
export ORT_DISABLE_TELEMETRY=1
