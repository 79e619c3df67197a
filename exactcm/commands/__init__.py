"""The subcommands. Each module has `add(subparsers)`, which sets `run` on its arguments."""
