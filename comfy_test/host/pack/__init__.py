"""The pack on the host: where it comes from, which files count, its config and its workflows."""
