"""The `keel` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence

from torch_keel import __version__
from torch_keel.tools.cli import bench, demo, doctor, run, tune

COMMANDS = {"run": run, "doctor": doctor, "bench": bench, "tune": tune, "demo": demo}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="keel", description="Train with PyTorch on any GPU.")
    parser.add_argument("--version", action="version", version=f"keel {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    options = parser.parse_args(arguments)
    options.owns_process = arguments is None
    try:
        return int(COMMANDS[options.command].run(options))
    except KeyboardInterrupt:
        if options.owns_process and options.command == "run":
            # Python then finishes and dies of SIGINT, which is what stops a shell's loop.
            sys.excepthook = lambda *_: None
            raise
        return 130
