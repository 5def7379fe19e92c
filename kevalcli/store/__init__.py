"""The run folder: durable rows, resume, the tables and merging."""

from kevalcli.store.appender import Appender
from kevalcli.store.environment import environment, unlike
from kevalcli.store.manifest import FORMAT_VERSION, Entry, ProblemInfo
from kevalcli.store.merging import absent_shards, merge
from kevalcli.store.run import Run, load_run
from kevalcli.store.tables import RESULTS, WORKLOADS, csv_cell, write_csv, write_parquet
from kevalcli.store.writer import RunWriter

__all__ = [
    "FORMAT_VERSION",
    "RESULTS",
    "WORKLOADS",
    "Appender",
    "Entry",
    "ProblemInfo",
    "Run",
    "RunWriter",
    "absent_shards",
    "csv_cell",
    "environment",
    "load_run",
    "merge",
    "unlike",
    "write_csv",
    "write_parquet",
]
