"""The runner's side of the simulated GPU: what its plugin records, the evidence, and the control on the CPU."""
