#!/usr/bin/env bash
# archive.sh BUILD TOOLCHAIN FOLDER: packs a finished build and the toolchain's libraries that it loads into an archive
# in FOLDER, and prints its path. It compiles nothing.
set -euo pipefail
export LC_ALL=C
unset DESTDIR LD_LIBRARY_PATH LD_PRELOAD

build=$1 toolchain=$2 folder=$3
name=$("$build/minke" --version | tr ' ' -)-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/$name
licences=$tree/share/doc/minke/licences

fail() {
  printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
  exit 1
}

# record_of FILE: conda's record of the package that installed that file of the toolchain.
record_of() { grep -lF "\"$1\"" "$toolchain"/conda-meta/*.json; }

# field RECORD KEY
field() { sed -n "s/^ \{1,4\}\"$2\": \"\(.*\)\",\{0,1\}$/\1/p" "$1"; }

add_licences() {
  local record=$1 package source
  package=$(field "$record" name)
  source=$(field "$record" extracted_package_dir)
  [[ -d $licences/$package ]] && return
  mkdir -p "$licences/$package"
  echo "$package $(field "$record" version): $(field "$record" license)" >>"$licences/README"
  if [[ -d $source/info/licenses ]]; then
    cp -r "$source/info/licenses/." "$licences/$package"
  elif [[ $(field "$record" license) == *GCC-exception* ]]; then
    # GCC's packages hold only their exception to the GPL, whose text comes with the linker's.
    cp "$toolchain/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION" "$licences/$package"
    cp "$(field "$toolchain"/conda-meta/ld_impl_*.json extracted_package_dir)/info/licenses/COPYING3" "$licences/$package"
  else
    fail "the licence of $package is no longer in conda's package cache." "delete $toolchain and try again."
  fi
}

# OpenSSL and Kerberos look for settings and plug-ins under the prefix that they were installed in, which on another
# machine could be anyone's. It becomes a path of the same length under which nothing can exist.
forget_toolchain() {
  local nowhere=/dev/null
  while ((${#nowhere} < ${#toolchain})); do nowhere+=/; done
  # shellcheck disable=SC2001
  sed -i "s|$(sed 's/[][\.*^$|]/\\&/g' <<<"$toolchain")|$nowhere|g" "$@"
}

"$toolchain/bin/cmake" --install "$build" --prefix "$tree" >/dev/null
"$toolchain/bin/cmake" --install "$build" --prefix "$tree" --component relocate >/dev/null
mkdir -p "$tree/lib/minke" "$tree/share/minke" "$licences"
echo "minke comes with these packages from conda-forge, whose recipes name their sources." >"$licences/README"

# They find each other through their own $ORIGIN. The C library stays the system's.
for soname in $(ldd "$build/minke" | grep -F "=> $toolchain/" | awk '{print $1}'); do
  library=$(realpath "$toolchain/lib/$soname")
  cp "$library" "$tree/lib/minke/$soname"
  add_licences "$(record_of "lib/${library##*/}")"
done
cp "$toolchain/ssl/cacert.pem" "$tree/share/minke"
for file in ssl/cacert.pem include/boost/version.hpp include/nlohmann/json.hpp; do
  add_licences "$(record_of "$file")"
done

"$toolchain/bin/$(uname -m)-conda-linux-gnu-strip" --strip-debug "$tree"/lib/minke/libstdc++.so.*
forget_toolchain "$tree/bin/minke" "$tree"/lib/minke/*
"$tree/bin/minke" --version >/dev/null
mkdir -p "$folder"
tar -C "$work" --sort=name --owner=0 --group=0 --mode=u+rwX,go+rX,go-w -czf "$folder/$name.tar.gz" "$name"
echo "$folder/$name.tar.gz"
