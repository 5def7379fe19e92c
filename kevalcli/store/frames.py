"""A run's tables as pandas DataFrames."""

import logging
import os
from typing import TYPE_CHECKING, Literal

from kevalcli.core.errors import UsageError
from kevalcli.store import run
from kevalcli.store.tables import RESULTS, WORKLOADS, arrow_table

if TYPE_CHECKING:
    import pandas as pd


def read_run(folder: str | os.PathLike[str], table: Literal["results", "workloads"] = "results") -> "pd.DataFrame":
    """The rows of a run folder, finished or not, with the columns of results.csv or of workloads.csv.

    The types are pandas' nullable ones, so what was not measured is `pd.NA` and a count stays an integer.
    `attrs["run"]` holds the run's settings, machine and problems.
    """
    import pandas as pd
    import pyarrow as pa

    tables = {each.name: each for each in (RESULTS, WORKLOADS)}
    if table not in tables:
        raise UsageError(f"a run has no table {table!r}. Choose 'results' or 'workloads'")
    stored = run.load_run(os.fspath(folder), details=False)
    if stored.missing:
        logging.getLogger("kevalcli").warning(
            f"warning: {stored.path} is unfinished; submissions without a row: {len(stored.missing):,}"
        )
    nullable = {
        pa.bool_(): pd.BooleanDtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.float64(): pd.Float64Dtype(),
        pa.string(): pd.StringDtype(),
    }
    frame = arrow_table(stored.results, tables[table]).to_pandas(types_mapper=nullable.get)
    frame.attrs["run"] = stored.manifest.provenance()
    return frame
