#!/bin/sh
# Installs the Debian packages that are missing, or names them if we may not. Each argument is a program or
# a file, a colon, and the package that has it.
set -eu

missing=
for pair in "$@"; do
  command -v "${pair%:*}" >/dev/null || [ -e "${pair%:*}" ] || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] && sudo= || sudo="sudo -n"
if ! command -v apt-get >/dev/null || ! { $sudo apt-get update -q && $sudo apt-get install -qy --no-install-recommends $missing; }; then
  echo "This needs Debian's packages, or your system's equivalents. As root, run: apt-get install$missing" >&2
  exit 1
fi
