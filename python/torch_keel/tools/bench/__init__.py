"""`keel bench`.

A baseline's process must not import torch_keel, whose device would become its accelerator. So it
loads the package's folder under another name, without its `__init__`, and the modules that it runs
use relative imports.
"""
