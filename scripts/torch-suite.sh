#!/usr/bin/env bash
# Tests the PyTorch package, in environments of its own under ~/.cache. They take about 10G.
#   (no argument)    what CI runs
#   --types          only installs and checks types, in a tree that is set up
#   --all            every test and every OpInfo sample, on each version
#   --opinfo ARG...  clients/torch/tests/opinfo.py, on the newest
#   --bench ARG...   bench/pytorch.py, on the newest
set -euo pipefail
cd "$(dirname "$0")/.."
[[ ${1:-} == --types ]] || scripts/setup.sh

newest=2.16.0 oldest=2.15.0
root=$PWD environments="${XDG_CACHE_HOME:-$HOME/.cache}/tensorwire-torch"
# The packages are read from the clone. The server is there for the client to start.
export PYTHONPATH="$root/clients/python" PATH="$root/.venv/bin:$PATH"

# Prints the path of a Python that has that version of PyTorch.
python_with() {
  local folder="$environments/$1" stamp
  stamp=$(echo "$root" | cat - clients/torch/{requirements.txt,pyproject.toml} | sha256sum)
  if [[ $(cat "$folder/.installed" 2>/dev/null) != "$stamp" ]]; then
    uv venv --quiet --clear --python .venv/bin/python "$folder" || return
    local install=(uv pip install --quiet --python "$folder")
    "${install[@]}" --requirement clients/torch/requirements.txt "torch==$1" || return
    "${install[@]}" --no-deps --no-build-isolation --editable clients/torch || return
    echo "$stamp" >"$folder/.installed"
  fi
  echo "$folder/bin/python"
}

# Importing PyTorch takes five times as long without it.
unset PYTHONDONTWRITEBYTECODE
python=$(python_with $newest)
tests=clients/torch/tests
case "${1:-}" in
  --opinfo) exec "$python" $tests/opinfo.py "${@:2}" ;;
  --bench) exec "$python" bench/pytorch.py "${@:2}" ;;
esac

older=$(python_with $oldest)
(cd clients/torch && mypy --python-executable "$python")
if [[ ${1:-} == --types ]]; then
  exit
elif [[ ${1:-} == --all ]]; then
  for each in "$python" "$older"; do
    "$each" -m pytest -n 2 --dist worksteal $tests
    "$each" $tests/opinfo.py
  done
else
  "$python" -m pytest -n 2 --dist worksteal -m 'not thorough' $tests
  "$older" -m pytest -n 2 --dist worksteal $tests/test_{device,errors,graphs}.py
fi
