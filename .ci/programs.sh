# shellcheck shell=bash
# How .ci/run installs system programs. Each call is quick when its packages are already there.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/tensorwire-ci"
mkdir -p "$tools/bin"
export PATH="$tools/bin:$PATH"

# from_debian PACKAGE...
from_debian() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] && continue
    [[ -v apt_updated ]] || apt-get update --quiet=2
    apt_updated=true
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet=2 --no-install-recommends "$package"
  done
}

# from_conda NAME=VERSION [PATH_IN_PACKAGE [VARIABLE]]
# Exports the file's full path as VARIABLE, or else puts it on PATH. Each package has a folder of
# its own, so that what it brings along hides none of the machine's programs.
from_conda() {
  local prefix="$tools/${1/=/-}" file="${2:-bin/${1%%=*}}"
  [[ -e "$prefix/$file" ]] || micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$1"
  if (($# > 2)); then
    export "$3=$prefix/$file"
  else
    ln -sf "$prefix/$file" "$tools/bin/"
  fi
}
