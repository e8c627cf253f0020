"""Loads an API for Gunicorn."""

import importlib
import sys


def load(module: str, config_file: str) -> object:
    # The services would take Gunicorn's arguments for their own.
    sys.argv[1:] = ["--config-file", config_file] if config_file else []
    return importlib.import_module(module).application
