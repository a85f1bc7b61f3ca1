"""The models that Keel is measured on, in plain PyTorch."""
