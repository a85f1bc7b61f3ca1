"""Runs PyTorch's OpInfo and ModuleInfo databases on Keel against the CPU: `make conformance`."""
