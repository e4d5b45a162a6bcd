# Sourced after setup.sh: gets the linters whose makers don't publish them on PyPI.
linters="$root/.tools/linters"
PATH="$PATH:$linters/bin"

# Succeeds if every named linter is there, after installing all of them from conda-forge if one was not.
have_linters() {
    local conda
    hash "$@" 2>/dev/null && return
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Installing actionlint, biome and shellcheck into $linters" >&2
    "$conda" create --quiet --yes --prefix "$linters" --override-channels --channel conda-forge \
        actionlint=1.7.12 biome=2.4.10 shellcheck >/dev/null && return
    echo "The linters could not be installed from conda-forge." >&2
    [ "${CI:-}" != true ] || exit 3
    return 1
}
