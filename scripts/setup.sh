# Sourced by the other scripts: gets uv, the locked environment, and sources that this machine can reach.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

python=python3 programs=bin
case $OSTYPE in msys* | cygwin*) python=python programs=Scripts ;; esac # Git Bash, on Windows.

uv=$(command -v uv || echo "$root/.tools/bin/uv")
if [ ! -x "$uv" ]; then
    echo "Installing uv into $root/.tools" >&2
    "$python" "$root/scripts/get_uv.py" "$root/.tools/bin"
fi
if [ ! -d "$root/.venv" ] && ! "$uv" python find --quiet --no-project '>=3.11' >/dev/null 2>&1; then
    echo "This machine has no Python 3.11 or later, so uv downloads one into its own folder." >&2
    "$uv" python install --quiet --no-bin 3.13 || {
        echo "uv could not download a Python. Install Python 3.11 or later, and run this again." >&2
        exit 3
    }
fi
"$uv" sync --quiet --locked --project "$root"
PATH="$root/.venv/$programs:$PATH"

settings=$(python "$root/scripts/sources.py")
eval "${settings//$'\r'/}"
