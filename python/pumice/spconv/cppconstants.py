"""What callers ask of spconv's build."""

# The layers take CUDA tensors wherever Pumice has its CUDA back end, and say so where it has not.
CPU_ONLY_BUILD = False
