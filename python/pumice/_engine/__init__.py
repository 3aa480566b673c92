"""What every PyTorch front end shares: voxels, layers, autograd, fusion and export."""
