"""One page of HTML that needs no network, with its figures beside it as PDF and PNG."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import xarray as xr

from sure_dist.analysis.figures import sheets, tuning_quartiles
from sure_dist.analysis.formats.records import as_csv
from sure_dist.analysis.report.folder import check_folder, file_stems, write_files
from sure_dist.analysis.report.page import page
from sure_dist.analysis.report.pictures import render
from sure_dist.analysis.results import Conditions, Results, conditions, replications, select
from sure_dist.analysis.summary import require_cells, summarize
from sure_dist.errors import InputError
from sure_dist.store.dataset import journal_dataset
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location
from sure_dist.store.status import Status, store_status

PAGE = "index.html"


def report(
    results: Results,
    out: str | os.PathLike[str] | None = None,
    *,
    where: Conditions = (),
    quantities: str | Sequence[str] = (),
) -> Path:
    """Write the report of a store or a Dataset into the folder ``out``, and return the path of its page.

    The report of ``results/NAME.zarr`` goes to ``results/NAME-report`` by default, and that of a Dataset to ``report``.
    """
    return write_report(results, out, where, quantities)[0]


def write_report(
    results: Results, out: str | os.PathLike[str] | None, where: Conditions, quantities: str | Sequence[str]
) -> tuple[Path, Status | None]:
    """The page, and the status of the store, if ``results`` is one."""
    if "://" in str(out):
        raise InputError("A report is written to a local folder, not to a URL. Choose one with --out, and copy it.")
    journal, title, usual = None, "Simulation report", Path("report")
    if not isinstance(results, xr.Dataset | xr.DataArray):
        journal = Journal(location := Location(results))
        store = Path(location.root).resolve() if location.local else Path(PurePosixPath(location.root).name)
        title = store.name.removesuffix(".zarr")
        results, usual = journal_dataset(journal), store.with_name(f"{title}-report")
    folder = usual if out is None else Path(out).expanduser()
    check_folder(folder)
    results = select(replications(results), where, quantities)
    summary, tuning = summarize(results), tuning_quartiles(results)
    require_cells(summary)
    status = store_status(journal) if journal else None

    drawn = render(sheets(results, summary, tuning, every=bool(quantities)))
    pictures = dict(zip(file_stems(picture.name for picture in drawn), drawn, strict=True))
    files = {f"{stem}.{kind}": getattr(picture, kind) for stem, picture in pictures.items() for kind in ("png", "pdf")}
    texts = {"summary.csv": as_csv(summary), PAGE: page(title, summary, tuning, pictures, status, conditions(where))}
    write_files(folder, files | {name: text.encode(errors="backslashreplace") for name, text in texts.items()})
    return folder / PAGE, status
