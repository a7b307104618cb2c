"""The entry point of each rule: `run_NAME` is the job `NAME`, and its parameters are its options.

Each converts its arguments and calls one stage. Every job is a new process, so each imports only
its own stage.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fyke.results.run_files import MethodFiles, RunFiles

Json = Any


def _parse[Value](value_type: type[Value], value: Json) -> Value:
    from pydantic import TypeAdapter

    return TypeAdapter(value_type).validate_python(value)


def _read_tuples(path: Path) -> list[Any]:
    return list(map(tuple, json.loads(path.read_bytes())))


def run_reads(
    libraries: Path,
    track: str,
    settings: Json,
    threads: int,
    counts: Path,
    statistics: Path,
) -> None:
    from fyke.reads.settings import ReadSettings
    from fyke.samplesheet.design import Library

    if track == "inserts":
        from fyke.reads.stage import count_inserts as count_sequences
    else:
        from fyke.reads.raw_windows import count_windows as count_sequences
    batch = _parse(list[Library], json.loads(libraries.read_bytes()))
    progress = counts.parents[2] / "progress" / f"{track}-{counts.stem}"
    count_sequences(batch, ReadSettings(**settings), threads, progress, counts, statistics)


def run_denoise(
    pcr_batches: Path,
    prepared: Path | None,
    counts: list[Path],
    statistics: list[Path],
    shard: int,
    shard_count: int,
    settings: Json,
    threads: int,
    variants: Path,
    occurrences: Path,
    error_rates: Path,
) -> None:
    from fyke.denoising.stage import denoise_shard
    from fyke.reads.settings import DenoiseSettings

    inputs = counts, statistics, _read_tuples(pcr_batches), prepared
    outputs = variants, occurrences, error_rates
    denoise_shard(*inputs, shard, shard_count, DenoiseSettings(**settings), threads, *outputs)


def run_sequence_tables(
    sheet: Path,
    statistics: list[Path],
    variants: list[Path],
    occurrences: list[Path],
    error_rates: list[Path],
    per_pcr: bool,
    work_directory: Path,
    results: list[Path],
) -> None:
    """`results` are `reads.tsv` and, for inserts, `variants.tsv` and `variants.fasta`."""
    from fyke.pipeline.paths import NOTES_FILE, TRACK_TABLES, get_tables
    from fyke.results.error_rates import join_error_rates
    from fyke.results.read_notes import write_read_notes
    from fyke.results.sequence_tables import write_sequence_tables
    from fyke.samplesheet.design import Pcr

    pcrs = _parse(list[Pcr], json.loads(sheet.read_bytes()))
    tables = get_tables(work_directory, TRACK_TABLES).values()
    write_sequence_tables(pcrs, per_pcr, statistics, variants, occurrences, *tables, *results)
    join_error_rates(error_rates, work_directory / "error_rates.parquet")
    write_read_notes(statistics, {pcr.library for pcr in pcrs}, work_directory / NOTES_FILE)


def run_prepare(
    reference: list[Path],
    taxonomy: Path | None,
    primers: Json,
    settings: Json,
    prepared: Path,
    rejected: Path,
) -> None:
    from fyke.reference.settings import ReferenceSettings
    from fyke.reference.stage import prepare_reference
    from fyke.samplesheet.design import Primers

    pairs = tuple(Primers(**pair) for pair in primers)
    prepare_reference(reference, taxonomy, pairs, ReferenceSettings(**settings), prepared, rejected)


def run_train(
    method: str,
    prepared: Path,
    tree: Path | None,
    communities: Path | None,
    taxonomy: Path | None,
    settings: Json,
    seed: int,
    threads: int,
    model: Path,
) -> None:
    from fyke.classifiers.model import AuxiliaryInputs
    from fyke.classifiers.stages import train_model

    inputs = AuxiliaryInputs(tree, communities, taxonomy)
    checkpoints = prepared.parent / method / "checkpoints"
    train_model(method, prepared, settings, seed, threads, checkpoints, model, inputs)


def run_train_part(
    method: str,
    part: str | None,
    prepared: Path,
    previous: Path | None,
    tree: Path | None,
    communities: Path | None,
    taxonomy: Path | None,
    settings: Json,
    seed: int,
    threads: int,
    output: Path,
) -> None:
    """Add `part` to the `previous` weights or, without `part`, finish the model from them."""
    from importlib import import_module

    from fyke.classifiers.model import AuxiliaryInputs
    from fyke.classifiers.registry import METHODS

    stages = import_module("..stages", METHODS[method].module)
    inputs = AuxiliaryInputs(tree, communities, taxonomy)
    parsed, checkpoints = (
        METHODS[method].settings(**settings),
        prepared.parent / method / "checkpoints",
    )
    arguments = prepared, inputs, parsed, seed, threads, checkpoints, output, previous
    stages.train_part(part, *arguments)


def run_adopt_model(source: Path, model: Path) -> None:
    from fyke.core.atomic import atomic_path
    from fyke.core.files import list_files

    with atomic_path(model) as copy:
        copy.mkdir()
        for file in list_files(source):
            shutil.copyfile(file, copy / file.name)


def run_classify(
    model: Path,
    variants: list[Path],
    shard: int,
    shard_count: int,
    settings: Json,
    threads: int,
    predictions: Path,
) -> None:
    from fyke.classifiers.stages import classify_shard

    classify_shard(model, settings, variants, shard, shard_count, threads, predictions)


def run_assign(
    model: Path, predictions: list[Path], settings: Json, assignments: Path, table: Path
) -> None:
    from fyke.assignment.stage import Assigner

    Assigner(model, predictions, settings).write_assignments(assignments, table)


def run_curate(
    tags: Path,
    track_directory: Path,
    model: Path,
    predictions: list[Path],
    checklist: Path | None,
    method_settings: Json,
    settings: Json,
    filters_artefacts: bool,
    work_directory: Path,
    result_directory: Path,
) -> None:
    from fyke.assignment.stage import Assigner
    from fyke.curation.settings import CurationSettings
    from fyke.results.taxon_tables import curate_assigned_sequences

    assigner = Assigner(model, predictions, method_settings, checklist)
    parsed, directories = CurationSettings(**settings), (work_directory, result_directory)
    curate_assigned_sequences(
        track_directory, assigner, _read_tuples(tags), parsed, *directories, filters_artefacts
    )


def run_curate_unnamed(
    tags: Path,
    track_directory: Path,
    settings: Json,
    filters_artefacts: bool,
    removed: Path,
    pcrs: Path,
) -> None:
    from fyke.curation.settings import CurationSettings
    from fyke.curation.stage import curate_unnamed
    from fyke.pipeline.paths import CURATED_TABLES, get_tables

    curate_unnamed(
        CurationSettings(**settings),
        _read_tuples(tags),
        **get_tables(
            track_directory, ["pcrs", "fates", "variants", "occurrences", *CURATED_TABLES]
        ),
        removed_tsv=removed,
        pcrs_tsv=pcrs,
        filters_artefacts=filters_artefacts,
    )


def run_import_obitools(source: Path, pcrs: Path, work_directory: Path) -> None:
    from fyke.pipeline.paths import get_imported_files
    from fyke.results.obitools_import import import_results

    import_results(source, pcrs, get_imported_files(work_directory))


def _get_result_files(layout: Json, marker_file: Path) -> tuple[RunFiles, list[MethodFiles]]:
    """Return the tables of the marker whose directory holds `marker_file`."""
    from fyke.pipeline.paths import MarkerLayout

    parsed = _parse(MarkerLayout, layout)
    output_directory = marker_file.parent.parent if parsed.name else marker_file.parent
    return parsed.get_run_files(output_directory), parsed.list_method_files(output_directory)


def run_explain(
    layout: Json, method: str, settings: Json, threads: int, reasons: Path, prototypes: Path
) -> None:
    from fyke.results.explanations import explain_detections

    run_files, method_files = _get_result_files(layout, prototypes.parent)
    [files] = (replace(files, reasons=None) for files in method_files if files.name == method)
    explain_detections(run_files, files, settings, threads, reasons, prototypes)


def run_report(
    layout: Json,
    settings: Json,
    comparison: Json,
    seed: int,
    threads: int,
    page: Path,
    figures: Path,
    tables: Path,
) -> None:
    from fyke.ecology.settings import ComparisonSettings
    from fyke.report.page import write_report
    from fyke.report.settings import ReportSettings

    parsed = ReportSettings(**settings), ComparisonSettings(**comparison)
    write_report(*_get_result_files(layout, page), *parsed, seed, threads, page, figures, tables)


def run_exports(
    layout: Json, workbook: Path, directory: Path, motus: Path, asvs: Path, asv_sequences: Path
) -> None:
    from fyke.results.exports.stage import write_exports

    outputs = workbook, directory, motus, asvs, asv_sequences
    write_exports(*_get_result_files(layout, workbook), *outputs)


def run_describe_run(
    description: Json, inputs: list[Path], statistics: list[Path], jobs: list[Path], output: Path
) -> None:
    """`inputs` are the user's files and directories other than FASTQ files."""
    from fyke.core.files import compute_checksum, list_files
    from fyke.pipeline.provenance import write_provenance
    from fyke.reads.statistics import load_statistics

    checksums = {str(file): compute_checksum(file) for path in inputs for file in list_files(path)}
    for library in load_statistics(statistics):
        checksums |= library.checksums
    description["inputs"] = dict(sorted(checksums.items()))
    write_provenance(description, jobs, output.parents[1], output)


def run_provenance(description: Path, jobs: list[Path], output: Path) -> None:
    from fyke.pipeline.provenance import write_provenance

    write_provenance(json.loads(description.read_bytes()), jobs, output.parent, output)
