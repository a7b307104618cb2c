"""The stage that imports the results of OBITools 1 or 4 as the tables of a further method."""

import ast
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fyke.core import schemas
from fyke.core.content import read_content
from fyke.core.errors import make_input_error, raise_together
from fyke.core.frames import read_parquet, write_parquet
from fyke.core.ranks import MAIN_RANKS, UNKNOWN
from fyke.core.schemas import PCR_COLUMNS
from fyke.core.table_reader import Table, parse_number
from fyke.reference.labels import ATTRIBUTE, PATH_STEP
from fyke.reference.names import RANKS, build_ranked_lineage, normalise_name, normalise_rank
from fyke.reference.records import is_fasta, parse_fasta, parse_sequence_table
from fyke.reference.taxonomy import Lineage
from fyke.results.run_files import MethodFiles
from fyke.results.run_results import TAXON_COLUMNS
from fyke.sequence.alphabet import compute_sequence_id, find_invalid_characters, normalise_sequence

COUNT_PREFIXES = ("sample", "merged_sample")
NAME_KEYS = {"taxid", "scientific_name", "rank", "obitag_rank", *(f"{r}_name" for r in RANKS)}
MAX_REPORTED_ERRORS = 3  # further errors usually have the same cause

Record = tuple[str, str, dict[str, Any]]  # the location in the file, sequence and attributes


class Variant(NamedTuple):
    """One record of an OBITools result."""

    sequence: str
    reads: dict[str, int]  # by OBITools sample, which is a PCR
    lineage: Lineage  # empty if it is unassigned
    identity: float | None


class InvalidRecordError(Exception):
    """A record cannot be parsed. The arguments are the cause and the remedy."""


def import_results(source: Path, pcrs: Path, files: MethodFiles) -> None:
    """Convert the OBITools file `source` to `files`, without curating its reads or assignments."""
    sequences, occurrences = _read_tables(source, read_parquet(pcrs))
    variants = sequences.merge(occurrences.groupby("id", as_index=False)[["reads"]].sum())
    by_taxon = occurrences.merge(sequences).groupby([*PCR_COLUMNS, *TAXON_COLUMNS], as_index=False)
    detections = by_taxon[["reads"]].sum().assign(inferred=False)
    assignments = sequences.drop(columns="sequence").assign(
        confidence=np.nan,
        best_species=sequences["species"],
        best_probability=np.nan,
        novel=None,
        inferred=False,
        candidates="",
    )
    write_parquet(files.variants, variants[schemas.VARIANTS.names], schemas.VARIANTS)
    write_parquet(files.kept, occurrences[schemas.OCCURRENCES.names], schemas.OCCURRENCES)
    write_parquet(files.assignments, assignments, schemas.ASSIGNMENTS)
    write_parquet(files.detections, detections, schemas.DETECTIONS)


def _read_tables(source: Path, pcrs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the distinct sequences with their assignments, and their occurrences in `pcrs`."""
    variants = read_variants(source)
    pcr_rows = _match_pcrs(source, {name for variant in variants for name in variant.reads}, pcrs)
    rows: dict[str, tuple[object, ...]] = {}
    reads = Counter[tuple[str, int]]()
    for variant in variants:
        id_ = compute_sequence_id(variant.sequence)
        taxon = _get_taxon_columns(variant.lineage)
        rows.setdefault(id_, (id_, variant.sequence, variant.identity, *taxon))
        for name, count in variant.reads.items():
            if count and name in pcr_rows:
                reads[id_, pcr_rows[name]] += count
    keys = sorted(reads)
    occurrences = pcrs[PCR_COLUMNS].iloc[[pcr for _, pcr in keys]].reset_index(drop=True)
    occurrences["id"] = pd.Series([id_ for id_, _ in keys], dtype=str)
    occurrences["reads"] = np.array([reads[key] for key in keys], np.int64)
    columns = ["id", "sequence", "identity", *TAXON_COLUMNS]
    sequences = pd.DataFrame(sorted(rows.values()), columns=columns)
    return sequences.astype({"identity": float}), occurrences


def _get_taxon_columns(lineage: Lineage) -> list[str]:
    *ancestors, (rank, name) = lineage or (("", UNKNOWN),)
    names = [ancestor for ancestor_rank, ancestor in ancestors if ancestor_rank in MAIN_RANKS]
    text = ";".join([*names, name] if rank else [])
    return [name, rank, text, *(dict(lineage).get(main_rank, "") for main_rank in MAIN_RANKS)]


def _match_pcrs(source: Path, names: set[str], pcrs: pd.DataFrame) -> dict[str, int]:
    """Map PCR labels, and the names of samples with a single PCR, to rows of `pcrs`."""
    if not names:
        remedy = "Give the output of ecotag or obitag"
        raise make_input_error(source, "it holds no sequences", remedy)
    samples = pcrs["sample"].drop_duplicates(keep=False)
    pcr_rows = dict(zip(samples, samples.index, strict=True))
    pcr_rows |= dict(zip(pcrs["label"], pcrs.index, strict=True))
    unknown_names = sorted(names - pcr_rows.keys())
    matched_rows = [pcr_rows[name] for name in names & pcr_rows.keys()]
    missing = pcrs.drop(index=matched_rows).query("control != 'negative'")["label"].tolist()
    # Additional samples are ignored, unless they may be the sheet's PCRs under other names.
    if unknown_names and (missing or not matched_rows):
        cause = (
            f"{len(unknown_names)} of its samples, such as '{unknown_names[0]}', are not PCRs of "
            f"the sample sheet, and it lacks the PCR '{(missing or pcrs['label'].tolist())[0]}'"
        )
        remedy = "Name the PCRs in the sample sheet as they were named for OBITools"
        raise make_input_error(source, cause, remedy)
    return pcr_rows


def read_variants(path: Path) -> list[Variant]:
    """Read the FASTA file of `ecotag` or `obitag`, or an `obitab` table."""
    content = read_content(path)
    if is_fasta(content):
        records = _iterate_fasta_records(str(content))
    else:
        table = parse_sequence_table(path, content, {"id", "count", *NAME_KEYS})
        records = _iterate_table_records(table)
    variants, errors = [], []
    for location, sequence, attributes in records:
        try:
            variants.append(_parse_variant(sequence, attributes))
        except InvalidRecordError as error:
            cause, remedy = error.args
            errors.append(make_input_error(path, cause, remedy, location))
            if len(errors) == MAX_REPORTED_ERRORS:
                break
    raise_together(errors)
    return variants


def _iterate_fasta_records(text: str) -> Iterator[Record]:
    """OBITools 4 writes attributes as a JSON object, and OBITools 1 as `key=value;` pairs."""
    for number, (header, sequence) in enumerate(parse_fasta(text), 1):
        rest = "".join(header.split(maxsplit=1)[1:])
        try:
            attributes = json.JSONDecoder().raw_decode(rest)[0] if rest.startswith("{") else None
        except ValueError, RecursionError:
            attributes = {}
        yield f"record {number}", sequence, attributes or dict(ATTRIBUTE.findall(rest))


def _iterate_table_records(table: Table) -> Iterator[Record]:
    """obitab expands a dictionary attribute into columns named `name:key`."""
    headings = [heading.partition(":") for heading in table.headings]
    for number, cells in table.rows:
        attributes: dict[str, Any] = {}
        for (name, _, key), cell in zip(headings, map(str.strip, cells), strict=False):
            name = name.casefold()
            if not key:
                attributes.setdefault(name, cell)
            elif name in COUNT_PREFIXES:
                attributes.setdefault("counts", {})[key] = cell
            elif name == "best_identity":
                attributes.setdefault("identities", []).append(cell)
        yield f"row {number}", normalise_sequence(attributes.get("sequence", "")), attributes


def _parse_variant(sequence: str, attributes: dict[str, Any]) -> Variant:
    if not sequence or find_invalid_characters(sequence):
        remedy = "Give the file as OBITools wrote it"
        raise InvalidRecordError("the sequence is missing or is not DNA", remedy)
    reads = {str(name): _parse_count(count) for name, count in _get_counts(attributes).items()}
    values = [
        *attributes.get("identities", []),
        *_parse_dictionary(attributes.get("best_identity")).values(),
        attributes.get("obitag_bestid"),
    ]
    identities = [number for value in values if (number := parse_number(str(value))) is not None]
    return Variant(sequence, reads, _parse_lineage(attributes), max(identities, default=None))


def _get_counts(attributes: dict[str, Any]) -> dict[Any, Any]:
    if counts := attributes.get("counts") or _parse_dictionary(attributes.get("merged_sample")):
        return dict(counts)
    if attributes.get("sample") and "merged_sample" not in attributes:
        return {attributes["sample"]: attributes.get("count", 1)}
    remedy = "Give the FASTA file or obitab table of a pipeline that ran `obiuniq -m sample`"
    raise InvalidRecordError("`merged_sample` is missing or cannot be parsed", remedy)


def _parse_dictionary(value: Any) -> dict[Any, Any]:
    """OBITools 1 prints Python 2 dictionaries, in which the UTF-8 bytes of a key are escaped."""
    if isinstance(value, str):
        try:
            parsed = ast.literal_eval(value.strip().encode().decode("latin-1"))
            return {str(key).encode("latin-1").decode(): item for key, item in parsed.items()}
        except ValueError, TypeError, SyntaxError, AttributeError, MemoryError, RecursionError:
            return {}
    return value if isinstance(value, dict) else {}


def _parse_count(value: Any) -> int:
    text = str(value).removesuffix(".0")
    if text.isdecimal() and len(text) < 16:
        return int(text)
    if text in ("", "NA"):
        return 0
    raise InvalidRecordError(f"'{value}' is not a read count", "Write it as an integer")


def _parse_lineage(attributes: dict[str, Any]) -> Lineage:
    match = PATH_STEP.fullmatch(str(attributes.get("taxid"))[:1000])
    name = match[1] if match else attributes.get("scientific_name")
    if name is None:
        remedy = "Give the output of ecotag or obitag, with its scientific names"
        raise InvalidRecordError("the sequence has no taxon name", remedy)
    if not (name := normalise_name(str(name))):
        return ()
    rank_text = match[2] if match else attributes.get("rank") or attributes.get("obitag_rank", "")
    taxa = [(rank, str(attributes.get(f"{rank}_name", ""))) for rank in RANKS]
    ancestors = [taxon for taxon in taxa if normalise_name(taxon[1]) != name]
    rank = normalise_rank(str(rank_text))
    if rank == "subspecies" and not normalise_name(str(attributes.get("species_name", ""))):
        rank = "species"  # a trinomial at this rank implies its species and genus
    return build_ranked_lineage([*ancestors, (rank, name)])
