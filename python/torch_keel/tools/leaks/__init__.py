"""Finds memory that grows from step to step, the line that made it, and what keeps it alive."""
