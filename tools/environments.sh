# shellcheck shell=bash
# Creates the conda environments that ./run needs, under $cache.
: "${cache:?}"

micromamba_version=2.3.3-0

# Prints the first conda-compatible installer on the PATH, or fetches micromamba from its makers.
installer() {
  local name fetched=$cache/micromamba-$micromamba_version
  for name in micromamba mamba conda; do
    command -v "$name" && return
  done
  if [[ ! -x $fetched ]]; then
    local url=https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version/micromamba-linux-64
    curl -fsSL -o "$fetched.part" "$url" || return
    echo "$(curl -fsSL "$url.sha256" | cut -c1-64)  $fetched.part" | sha256sum --check --quiet >&2 || return
    chmod +x "$fetched.part" && mv "$fetched.part" "$fetched"
  fi
  echo "$fetched"
}

# environment NAME FILE: prints the prefix of the environment that FILE describes, creating it on first use.
# The prefix is named after the file's contents, so a changed pin never meets a stale environment.
environment() {
  local tool prefix
  prefix=$cache/$1-$(sha256sum <"$2" | cut -c1-12)
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    echo "Installing the $1 environment in $prefix" >&2
    rm -rf "$prefix"
    if ! { tool=$(installer) && "$tool" env create --yes --quiet --prefix "$prefix" --file "$2" >&2; }; then
      echo "error: the $1 environment could not be installed from conda-forge." >&2
      echo "  fix: check the network and free disk, and put micromamba, mamba or conda on the PATH." >&2
      exit 2
    fi
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" || return
  echo "$prefix"
}
