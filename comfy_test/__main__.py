"""The entry point of `python -m comfy_test`."""

from comfy_test.cli.app import main

main()
