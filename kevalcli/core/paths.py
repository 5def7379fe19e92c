"""Where keval keeps files between runs, and what marks a run folder."""

import os
from collections.abc import Container
from pathlib import Path

import platformdirs

MANIFEST, JOURNAL, LOCK = "run.json", "results.jsonl", ".keval-lock"


def is_run_folder(names: Container[str]) -> bool:
    """Going by the names of its files."""
    return MANIFEST in names and JOURNAL in names


def cache_dir() -> Path:
    chosen = os.environ.get("KEVAL_CACHE_DIR")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("keval")
