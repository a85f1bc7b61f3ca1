"""What the `keel` command runs, and the leak report."""
