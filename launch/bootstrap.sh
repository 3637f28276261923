#!/usr/bin/env bash
# Installs this checkout into a virtual environment and checks that JAX finds the accelerator.
# Usage: [PYTHON=python3.12] [EXTRAS=bench] launch/bootstrap.sh [VENV] [cpu|cuda|tpu]
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
venv=${1:-$checkout/.venv}
accelerator=${2:-cpu}

case $accelerator in
  cpu) extras=dev ;;
  cuda | tpu) extras=dev,$accelerator ;;
  *) echo "The accelerator must be cpu, cuda or tpu, not $accelerator." >&2; exit 2 ;;
esac

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "c2c-jax needs Python 3.11 or later. Set PYTHON, as in PYTHON=python3.12." >&2
  exit 2
fi

[ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
echo "Installing into $venv; the first time takes a minute or two." >&2
"$venv/bin/python" -m pip install --quiet --editable "${checkout}[$extras${EXTRAS:+,$EXTRAS}]"

# Without JAX_PLATFORMS, JAX falls back to the CPU with only a warning.
JAX_PLATFORMS=$accelerator "$venv/bin/python" -c 'import jax; print("JAX sees", jax.devices())'
