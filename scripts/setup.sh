# Sourced by the other scripts: gets uv, the locked environment, and sources that this machine can reach.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

uv=$(command -v uv || echo "$root/.tools/bin/uv")
if [ ! -x "$uv" ]; then
    echo "Installing uv into $root/.tools" >&2
    python3 -m pip install --quiet --disable-pip-version-check --target "$root/.tools" -r "$root/images/uv.txt"
fi
"$uv" sync --quiet --locked --project "$root"
PATH="$root/.venv/bin:$PATH"

settings=$(python "$root/scripts/sources.py")
eval "$settings"
