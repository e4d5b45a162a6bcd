"""One file per command. These parse and print, nothing else."""
