"""Which of the reference, the tree and the communities contain each species name.

A model that was trained with auxiliary inputs stores this, so that users can find misspellings.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import safe_open

from fyke.classifiers.auxiliary import AuxiliaryData, normalise_species_name
from fyke.classifiers.manifest import WEIGHTS
from fyke.classifiers.model import Arrays
from fyke.reference.barcodes import Reference
from fyke.reference.names import normalise_name
from fyke.reference.taxonomy import ROOT

if TYPE_CHECKING:  # training jobs do not import pandas
    import pandas as pd

NameMatches = dict[str, list[str]]  # names, by the sources that contain them: "reference, tree"
ARRAY_NAME = "name_matches"


def match_names(reference: Reference, data: AuxiliaryData) -> NameMatches:
    """Group all names by their sources. The groups with the most sources come first."""
    taxonomy = reference.taxonomy
    species = set(taxonomy.get_ancestors_at_rank("species")[reference.taxa].tolist()) - {ROOT}
    names_by_source = {
        "reference": _normalise_names(taxonomy.names[node] for node in species),
        "tree": _normalise_names(data.tip_names.values()),
        "communities": _normalise_names(data.get_surveyed_names()),
    }
    matches: NameMatches = {}
    for name in sorted(set().union(*names_by_source.values())):
        found_in = ", ".join(source for source, names in names_by_source.items() if name in names)
        matches.setdefault(found_in, []).append(name)
    return dict(sorted(matches.items(), key=lambda match: (-match[0].count(","), match[0])))


def _normalise_names(names: Iterable[str]) -> set[str]:
    return {normalise_species_name(name) or normalise_name(name).capitalize() for name in names}


def encode_name_matches(matches: NameMatches) -> Arrays:
    return {ARRAY_NAME: np.frombuffer(json.dumps(matches).encode(), np.uint8)}


def read_name_matches(model_directory: Path) -> NameMatches:
    """Return the name matches of a model of any method, which are empty if it stores none."""
    with safe_open(model_directory / WEIGHTS, "numpy") as arrays:
        if ARRAY_NAME not in arrays.keys():  # noqa: SIM118 (`arrays` is not a mapping)
            return {}
        return dict(json.loads(arrays.get_tensor(ARRAY_NAME).tobytes()))


def count_name_matches(matches: NameMatches) -> pd.DataFrame:
    """Tabulate the number of `names` for each combination of sources, `found_in`."""
    import pandas as pd

    return pd.DataFrame({"found_in": list(matches), "names": list(map(len, matches.values()))})


def list_partial_matches(matches: NameMatches) -> pd.DataFrame:
    """Tabulate each `name` that some source lacks, with the sources that it is `found_in`."""
    import pandas as pd

    all_sources = {source for found_in in matches for source in found_in.split(", ")}
    rows = [
        (name, found_in)
        for found_in, names in matches.items()
        if set(found_in.split(", ")) != all_sources
        for name in names
    ]
    return pd.DataFrame(rows, columns=["name", "found_in"])
