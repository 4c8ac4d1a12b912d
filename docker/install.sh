#!/bin/sh
# The images' install steps: install.sh VENV REQUIREMENT
set -eu
python3 -m venv "$1"
"$1/bin/pip" install --quiet --no-cache-dir "$2"
"$1/bin/python" "$(dirname "$0")/warm_up.py"
