"""Every change that Keel makes to PyTorch or to another library.

Each goes through `patches`, and `imports` holds it back until the library is imported.
"""
