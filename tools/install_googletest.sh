#!/bin/sh
# Installs the system's GoogleTest if the compiler cannot find it, or names the package if we may not.
set -eu

if echo '#include <gtest/gtest.h>' | "${CXX:-c++}" -std=c++20 -E -x c++ - >/dev/null 2>&1; then
  exit 0
fi

as_root() {
  if [ "$(id -u)" = 0 ]; then sh -c "$1"; else sudo -n sh -c "$1" 2>/dev/null; fi
}

if command -v apt-get >/dev/null; then
  install='apt-get update -q && apt-get install -qy libgtest-dev'
elif command -v dnf >/dev/null; then
  install='dnf install -y gtest-devel'
elif command -v pacman >/dev/null; then
  install='pacman -S --noconfirm gtest'
elif command -v brew >/dev/null; then
  brew list googletest >/dev/null 2>&1 || brew install googletest
  exit
else
  echo "The tests need GoogleTest: install your system's package (libgtest-dev on Debian)." >&2
  exit 1
fi

if ! as_root "$install"; then
  echo "The tests need GoogleTest. As root, run: $install" >&2
  exit 1
fi
