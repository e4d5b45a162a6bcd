from comfy_test.cli.app import main

main()
