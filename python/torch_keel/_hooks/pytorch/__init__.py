"""The changes to PyTorch that the device "keel" needs."""
