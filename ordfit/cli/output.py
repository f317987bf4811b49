"""Printing a job, a batch or an answer. A job or batch that did not succeed sets the exit code."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import typer

from ordfit.cli.advice import in_cli_terms
from ordfit.cli.errors import CommandError, ExitCode, print_message
from ordfit.client import Batch, Fit, Job, Power, Scoring, summaries
from ordfit.client.file_formats import TABLE_FORMATS
from ordfit.client.lazy_polars import pl
from ordfit.client.text_tables import Block, TextTable, as_text, format_number
from ordfit.client.transport import Json


def print_blocks(*blocks: Block) -> None:
    typer.echo(as_text(blocks))


def print_json(document: object) -> None:
    typer.echo(json.dumps(document, indent=2))  # in ASCII, so no label can send a control code


def write_table(table: "pl.DataFrame", file: Path) -> None:
    from ordfit.results.export import tabular

    file.write_bytes(tabular.write_table(table, TABLE_FORMATS[file.suffix.lower()]))
    print_message(f"Wrote {file}")


def show_answer(
    answer: Json,
    summary: Callable[[Json], list[Block]],
    as_json: bool,
    output: Path | None,
    table: Callable[[Json], "pl.DataFrame"],
) -> None:
    if as_json:
        print_json(answer)
    elif not output:
        print_blocks(*summary(answer))
    if output:
        write_table(table(answer), output)


def show_new(
    submitted: Job[Any] | Batch, no_wait: bool, as_json: bool, report: Path | None, output: Path | None
) -> None:
    """What a command has just submitted."""
    if not no_wait:
        show_submission(submitted.wait(), as_json, report, output)
    elif as_json:
        print_json(submitted.document)
    else:
        typer.echo(submitted.id)


def show_submission(
    submitted: Job[Any] | Batch, as_json: bool, report: Path | None, output: Path | None
) -> None:
    if isinstance(submitted, Job):
        _show_job(submitted, as_json, report, output)
    else:
        _show_batch(submitted, as_json, output)


def _show_job(job: Job[Any], as_json: bool, report: Path | None, output: Path | None) -> None:
    if as_json:
        print_json(job.document)
    if not job.finished:
        progress = f"{job.progress.phase}, {job.progress.fraction:.0%}"
        raise CommandError(f"Job {job.id} is {job.status}: {progress}.", ExitCode.UNFINISHED)
    found = job.result(warn=False)
    if isinstance(found, Fit):
        _show_fit(found, as_json, report, output)
    else:
        _show_other(found, as_json, output)


def _show_other(found: Scoring | Power, as_json: bool, output: Path | None) -> None:
    if not as_json:
        typer.echo(repr(found))
    if isinstance(found, Power) and output:
        write_table(found.table(), output)
    elif isinstance(found, Scoring) and output:
        found.save(output)
        print_message(f"Wrote {output}")
    elif isinstance(found, Scoring):
        print_message(f"For the rows, run: ordfit show {found.id} -o scored.csv")


def _show_fit(fit: Fit, as_json: bool, report: Path | None, output: Path | None) -> None:
    if not as_json:
        print_blocks(*summaries.fit_summary(fit.id, fit.result, in_cli_terms))
    if output:
        write_table(fit.summary(), output)
    if report:
        fit.report(report)
        print_message(f"Wrote {report}")
    if not fit.converged:
        raise CommandError(
            "The fit has not converged. Its warnings say what to change.", ExitCode.NOT_CONVERGED
        )


def _show_batch(batch: Batch, as_json: bool, output: Path | None) -> None:
    rows = batch.rows()
    key = "split" if batch.document["split_by"] is not None else "position"
    if as_json:
        print_json(batch.document | {"items": rows})
    elif not output:
        print_blocks(_batch_table(batch, [row for row in rows if row["parameter"]]))
    if output:
        write_table(batch.table(), output)
    jobs = {row["job"]: row for row in rows}.values()
    for row in jobs:
        if row["error"]:
            print_message(f"Failed ({key} {row[key]}): {in_cli_terms(row['error'])}")
        elif row["warnings"]:
            print_message(f"Warnings ({key} {row[key]}): {row['warnings']}. See `ordfit show {row['job']}`.")
    if dropped := batch.document["dropped_rows"]:
        print_message(f"Rows left out for having no value to split by: {dropped:,}.")
    unconverged = sum(row["converged"] is False for row in jobs)
    counts = [*batch.counts.items(), ("not converged", unconverged)]
    print_message(f"Batch {batch.id}: {', '.join(f'{count:,} {state}' for state, count in counts if count)}.")
    if not batch.finished:
        raise typer.Exit(ExitCode.UNFINISHED)
    if batch.counts["failed"] or batch.counts["cancelled"]:
        raise typer.Exit(ExitCode.FAILED)
    if unconverged:
        raise typer.Exit(ExitCode.NOT_CONVERGED)


def _batch_table(batch: Batch, rows: list[Json]) -> TextTable:
    if batch.document["split_by"] is not None:
        return summaries.estimates_table(rows, ["split"])
    titles = {job.id: job.document["name"] or job.document["formula"] for job in batch.jobs()}
    return summaries.estimates_table(
        (row | {"model": titles[row["job"]]} for row in rows), ["position", "model"]
    )


def show_jobs(jobs: Sequence[Json]) -> None:
    header = ["id", "created (UTC)", "status", "kind", "method", "name", "formula"]
    rows = []
    for job in jobs:
        created, status = job["created_at"][:16].replace("T", " "), job["status"]
        if status == "running":
            status += f" {job['progress']['fraction']:.0%}"
        kind = job["kind"] if any(one["kind"] != "fit" for one in jobs) else ""
        rows.append([job["id"], created, status, kind, job["method"], job["name"] or "", job["formula"]])
    print_blocks(TextTable(header, rows, len(header)))


def predictions_summary(answer: Json) -> list[Block]:
    def cell(estimate: float | None, lower: float, upper: float) -> str:
        if estimate is None:
            return "-"
        return f"{format_number(estimate)} [{format_number(lower)}, {format_number(upper)}]"

    rows, rows_by_note = [], defaultdict[str, list[str]](list)
    for number, item in enumerate(answer["items"], 1):
        intervals = map(cell, item["estimate"], item["lower"], item["upper"])
        rows.append(
            [str(number), "-" if item["most_likely"] is None else str(item["most_likely"]), *intervals]
        )
        if item["note"]:
            rows_by_note[item["note"]].append(str(number))
    notes = [
        f"Every row: {note}" if len(numbers) == len(rows) else f"Row {', '.join(numbers)}: {note}"
        for note, numbers in rows_by_note.items()
    ]
    scale = f"On the {answer['scale']} scale, with {100 * answer['interval']:g}% intervals."
    return [TextTable(["row", "most likely", *answer["labels"]], rows, 2), [scale, *notes]]
