"""`keel bench`.

A baseline's process must not import torch_keel, whose device would become its accelerator. So it
loads this folder as a package of its own, and the modules that it runs use relative imports.
"""
