"""A methods paragraph to paste into a paper, and the provenance needed to repeat the run."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from fyke.classifiers.manifest import read_manifest
from fyke.classifiers.registry import METHODS
from fyke.curation.settings import CurationSettings
from fyke.ecology.comparison import Comparison
from fyke.reads.settings import DenoiseSettings, ReadSettings
from fyke.reads.statistics import MateLayout
from fyke.report.blocks import Block, Collapsible, Section, Table, Text
from fyke.report.formatting import format_count, format_list
from fyke.results.read_notes import load_read_notes
from fyke.results.run_results import RunResults

CITED_SOFTWARE = ("python", "snakemake")
SPECIAL_THRESHOLDS = {
    "close_threshold": "a higher taxon at 97% identity",
    "company_threshold": "a species after rescoring by co-occurrence",
    "exact_threshold": "an exact match",
    "joining_threshold": "a taxon already detected in the sample",
}
IDENTITY_THRESHOLDS = {
    "species_identity": "a species",
    "genus_identity": "a genus",
    "family_identity": "a family",
    "any_identity": "any assignment",
}


def build_methods_section(run: RunResults, comparison: Comparison) -> Section:
    provenance = run.provenance
    steps = _describe_reads(run), _describe_assignment(run), _describe_analyses(comparison)
    blocks: list[Block] = [Text(" ".join(chain(*steps)), "quote")]
    listings = {
        "Settings": list(_flatten_settings(run.settings | {"out": None})),
        "Software versions": list(provenance["versions"].items()),
        "Inputs and their SHA-256": [
            (Path(path).name, digest) for path, digest in provenance["inputs"].items()
        ],
    }
    for title, rows in listings.items():
        table = Table("", pd.DataFrame(rows, columns=["Name", "Value"]), file="provenance.json")
        blocks.append(Collapsible(title, [table]))
    if run.files.rejected:
        rejected = pd.read_csv(run.files.rejected, sep="\t", dtype=str, keep_default_na=False)
        if len(rejected):
            table = Table("", rejected.rename(columns=str.capitalize), max_rows=500)
            title = f"{format_count(len(rejected), 'reference record')} that could not be used"
            blocks.append(Collapsible(title, [table]))
    return Section("Methods", blocks)


def _flatten_settings(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        elif value not in (None, []):
            items = value if isinstance(value, list) else [value]
            yield f"{prefix}{key}", ", ".join(map(_format_setting, items))


def _format_setting(value: Any) -> str:
    """Absolute paths are reduced to file names, since the page may be shared."""
    if not isinstance(value, str):
        return json.dumps(value)
    return Path(value).name if Path(value).is_absolute() else value


def _describe_reads(run: RunResults) -> Iterator[str]:
    versions, settings = run.provenance["versions"], run.settings
    software = [f"{name} {version}" for name, version in versions.items() if name in CITED_SOFTWARE]
    notes = dict(load_read_notes(run.files.notes)) if run.files.notes else {}
    is_paired = run.files.paired or any(layout.value in notes for layout in MateLayout)
    reads = format_count(run.fates["reads"].sum(), "read pair" if is_paired else "read")
    samples = format_count(len(run.samples), "sample")
    if control_count := int((~run.is_field_sample).sum()):
        samples += f", including {format_count(control_count, 'control')},"
    yield (
        f"We processed {reads} from {format_count(len(run.pcrs), 'PCR')} of {samples} with Fyke "
        f"{run.provenance['fyke']} ({', '.join(software)})."
    )
    reading = ReadSettings.model_construct(**settings["reading"])
    denoising = DenoiseSettings.model_construct(**settings["denoising"])
    if is_paired and not run.raw_only:
        yield f"Mates were merged on an overlap of at least {reading.min_overlap} bases."
    if run.is_joined_asv.any():
        yield "Mates that had both primers but did not overlap were joined across the gap."
    if pairs := [f"{pair.forward} and {pair.reverse}" for pair in run.files.primers]:
        yield (
            f"The primers ({'; '.join(pairs)}; forward and reverse, 5' to 3') were matched with "
            f"up to {format_count(reading.primer_errors, 'error')} each and trimmed."
        )
    if run.raw_only:
        return
    yield f"Inserts of {reading.min_length} to {reading.max_length} bases were kept."
    if run.uses_error_model:
        yield from _describe_error_model(has_reference=bool(run.files.reference))
    else:
        yield from _describe_obiclean(denoising)


def _describe_error_model(has_reference: bool) -> Iterator[str]:
    yield (
        "Amplicon sequence variants (ASVs) were inferred with an error model, whose rates of "
        "substitutions and indels were fitted to the reads and base qualities of each batch."
    )
    evidence = " and on equality with a reference barcode" if has_reference else ""
    yield (
        "A sequence was an ASV if the model could not explain it from more abundant ones, judged "
        f"on its reads in all PCRs of the batch{evidence}. Reads with errors were counted for "
        "their ASV, and chimeras were removed."
    )


def _describe_obiclean(denoising: DenoiseSettings) -> Iterator[str]:
    if denoising.min_count > 1:
        yield f"Sequences with fewer than {denoising.min_count} reads in the run were discarded."
    if denoising.ratio:
        scope = "in each PCR where" if denoising.per_pcr else "if in all of its PCRs"
        yield (
            f"To obtain amplicon sequence variants (ASVs), a sequence was removed as an error "
            f"{scope} it had at most {100 * denoising.ratio:g}% of the reads of a sequence one "
            "edit away (obiclean; Boyer et al. 2016)."
        )


def _describe_assignment(run: RunResults) -> Iterator[str]:
    settings = run.settings
    methods = [method for method in run.methods if method.files.removed]
    is_probabilistic = False
    for index, method in enumerate(methods):
        entry = METHODS.get(method.name)
        description = f"{method.name}, {entry.description}" if entry else method.name
        yield f"Taxonomy was {'also assigned' if index else 'assigned'} with {description}."
        gives_probabilities = not entry or entry.gives_probabilities
        yield from _describe_thresholds(settings.get(method.name, {}), gives_probabilities)
        is_probabilistic |= gives_probabilities
    manifests = [read_manifest(method.files.model) for method in methods if method.files.model]
    if references := [
        f"{' with '.join(manifest.reference_sources)} "
        f"({format_count(manifest.reference_records, 'record')})"
        for manifest in manifests
    ]:
        yield f"The reference database was {format_list(list(dict.fromkeys(references)))}."
    if run.files.checklist and is_probabilistic:
        yield f"Probabilities were weighted by the checklist {run.files.checklist.name}."
    if methods or run.files.kept:
        curation = CurationSettings.model_construct(**settings["curation"])
        yield from _describe_curation(curation, run)
    if imported := [method.name for method in run.methods if method not in methods]:
        yield f"Results of OBITools were imported as {format_list(imported, len(imported))}."


def _describe_thresholds(settings: dict[str, Any], gives_probabilities: bool) -> Iterator[str]:
    if gives_probabilities and (threshold := settings.get("threshold")):
        default = "fitted in training" if threshold == "fitted" else f"of {threshold:g}"
        exceptions = [
            f"{value:g} for {case}"
            for key, case in SPECIAL_THRESHOLDS.items()
            if (value := settings.get(key)) not in (None, threshold)
        ]
        suffix = f" ({format_list(exceptions)})" if exceptions else ""
        yield f"Its assignments required a probability {default}{suffix}."
    if identities := [
        f"{100 * value:g}% identity for {case}"
        for key, case in IDENTITY_THRESHOLDS.items()
        if (value := settings.get(key))
    ]:
        yield f"It required {format_list(identities)}."
    if (novelty := settings.get("novelty")) and novelty["detector"] != "none":
        yield (
            f"It assigned no species to sequences that the {novelty['detector']} detector flagged "
            f"as novel, at a threshold that {100 * novelty['accept']:g}% of known haplotypes pass."
        )


def _describe_curation(curation: CurationSettings, run: RunResults) -> Iterator[str]:
    if not curation.enabled:
        yield "Detections were not curated further."
        return
    rate = curation.tag_jump_rate
    rate_text = "estimated in each library" if rate == "auto" else f"of {100 * rate:g}% of reads"
    removed = [f"tag jumps (at a rate {rate_text})"]
    if not run.uses_error_model:
        removed.append("chimeras")
    if run.is_blank_pcr.any():
        removed.append("contaminants identified from the negative controls")
    merged = "" if run.uses_error_model else ", and added error variants to their parents"
    yield f"Curation removed {format_list(removed)}{merged}."
    yield (
        f"A sequence needed {format_count(curation.min_reads, 'read')} in a sample, and to be in "
        f"{format_count(curation.min_pcrs, 'PCR')} where the sample had such replicates."
    )
    yield (
        "The sequences assigned to one species formed one MOTU, and the others were clustered at "
        f"{100 * curation.motu_identity:g}% identity."
    )


def _describe_analyses(comparison: Comparison) -> Iterator[str]:
    if comparison.agreements:
        yield (
            "Methods were compared at species rank, without controls, by Kendall's tau-b on read "
            "counts and Cohen's kappa on presence."
        )
    if comparison.ordinations:
        abundance = {"shares": "relative", "reads": "absolute"}[comparison.settings.abundance]
        yield (
            "Samples were ordinated by principal coordinates analysis of Bray-Curtis "
            f"dissimilarities on {abundance} read abundance, with scikit-bio."
        )
