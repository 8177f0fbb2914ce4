#!/bin/bash
# dist.sh [FOLDER]: makes tornado-VERSION.zip, the archive of the sources, as PGXN takes it.
#
# It holds the files that git tracks, as they are now.  Outside a checkout it holds all that
# .gitignore does not name.
set -euo pipefail
folder=$(realpath "${1:-.}")
cd "$(dirname "$0")/../.."
# shellcheck source=test/lib/packages.sh
source test/lib/packages.sh

want_programs git
install_missing

name=tornado-$(sed -n "s/^default_version = '\(.*\)'/\1/p" tornado.control)
repository=$(mktemp -d)
trap 'rm -rf "$repository"' EXIT

if [[ -e .git ]] && git rev-parse -q --verify HEAD >/dev/null 2>&1; then
	tree=$(git stash create) # which prints nothing if nothing has changed
else
	export GIT_DIR=$repository GIT_WORK_TREE=$PWD
	git init -q
	git add --all
	tree=$(git write-tree)
fi
git archive --prefix="$name/" --output="$folder/$name.zip" "${tree:-HEAD}"
echo "$folder/$name.zip"
