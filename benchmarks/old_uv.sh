#!/usr/bin/env bash
# Stands in for uv on comfy-test 0.4's PATH, and drops PyTorch's index: the lane's torch is the package index's.
kept=()
while [ $# -gt 0 ]; do
    case "$1 ${2-}" in
    "--index-url "*pytorch*) shift ;;
    *) kept+=("$1") ;;
    esac
    shift
done
exec "$REAL_UV" "${kept[@]}"
