"""Every change that Keel makes to PyTorch or to another library."""
