"""Consistency checks across rows: among the replicates of a sample, and among markers."""

import unicodedata
from collections import Counter, defaultdict

from fyke.samplesheet.columns import LOCATION
from fyke.samplesheet.rows import Row, SheetValidator


def unify_spellings(rows: list[Row]) -> None:
    """Replace names that differ only in Unicode normalisation by their most frequent spelling.

    macOS stores accents as combining characters. Regions may also differ in letter case.
    """
    for key in ("sample", "library", "site", "region"):
        name_counts = Counter(getattr(row, key) for row in rows)
        preferred: dict[str, str] = {}
        replacements = {}
        for name in sorted(name_counts, key=lambda name: (-name_counts[name], name)):
            normalised = unicodedata.normalize("NFC", name.casefold() if key == "region" else name)
            replacements[name] = preferred.setdefault(normalised, name)
        if len(preferred) < len(name_counts):
            for row in rows:
                setattr(row, key, replacements[getattr(row, key)])


def reconcile_samples(rows: list[Row], validator: SheetValidator) -> None:
    """Report replicates that disagree, and copy a sample's location to the rows that omit it."""
    by_sample: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.sample and row.control is not None:
            by_sample[row.sample].append(row)
    for replicates in by_sample.values():
        if len(replicates) > 1:
            _check_agreement(replicates, "control", validator)
            if not replicates[0].control:  # blanks of several runs and sites often share a name
                _propagate_location(replicates, validator)


def check_markers(validator: SheetValidator) -> None:
    markers = validator.table.get_column("marker")
    if any(markers):
        unmarked = [index for index, name in enumerate(markers) if not name]
        cause = "other rows have a marker but this has none"
        validator.add_error(unmarked, "marker", cause, "Name it")
    spellings: dict[str, str] = {}
    for marker in dict.fromkeys(markers):
        other = spellings.setdefault(marker.casefold(), marker)
        if other != marker:
            cause = f"the markers '{other}' and '{marker}' differ only in letter case"
            validator.add_error([markers.index(marker)], "marker", cause, "Spell them alike")


def _propagate_location(replicates: list[Row], validator: SheetValidator) -> None:
    for key in LOCATION:
        values = {getattr(row, key) for row in replicates}
        if len(values) == 1:
            continue
        known = values - {"", None}
        if len(known) == 1:
            for row in replicates:
                setattr(row, key, *known)
        elif key in ("site", "region"):  # replicates may each have their own GPS fix
            _check_agreement([row for row in replicates if getattr(row, key)], key, validator)


def _check_agreement(replicates: list[Row], key: str, validator: SheetValidator) -> None:
    first = replicates[0]
    if differing := [row for row in replicates if getattr(row, key) != getattr(first, key)]:
        value, first_value = (getattr(row, key) or "empty" for row in (differing[0], first))
        location = validator.format_location(first)
        cause = f"sample '{first.sample}' has {key} {value} here but {first_value} in {location}"
        remedy = "Make its rows agree, or give different samples different names"
        validator.add_error([row.index for row in differing], key, cause, remedy)
