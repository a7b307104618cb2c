"""Regional species checklists, and the keys by which their names match a reference's."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fyke.core.errors import make_input_error, raise_together
from fyke.core.ranks import MAIN_RANKS
from fyke.core.table_reader import read_table
from fyke.reference.names import build_ranked_lineage, normalise_name

BINOMIAL = re.compile(
    r"""(?!.*\ (x\ |or\ |spp?\b))  # not a hybrid, an alternative or a placeholder
    (?P<genus>\w+)\ (\(\w+\)\ )?
    (?!(cf|aff|nr|near|gr|indet)\b)(?P<epithet>[a-z][a-z-]+)(?![\w-]|\.\ |\ ?[/\xd7])""",
    re.VERBOSE,
)


def make_name_key(name: str) -> str:
    """Return a key for matching `name` that ignores letter case, underscores and spacing."""
    return _normalise_spacing(name).casefold()


def make_species_key(name: str) -> str:
    """Like `make_name_key`, also ignoring a subgenus, a subspecies and an authority."""
    return extract_binomial(name).casefold()


def extract_binomial(name: str) -> str:
    """Return `Genus epithet`, or all of `name` if it does not start with a binomial."""
    name = _normalise_spacing(name)
    # In a longer name, letter case separates an epithet from a working name: `Gobio Maroni 2`.
    is_case_significant = name.count(" ") > 1 and not name.isupper()
    match = BINOMIAL.match(name if is_case_significant else name.lower())
    return f"{match['genus'].capitalize()} {match['epithet']}" if match else name


def read_checklist(path: Path, synonyms: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read a checklist, replacing each species that is a key of `synonyms` by its value.

    Returns
    -------
    pd.DataFrame
        Distinct rows with the columns `region` and `MAIN_RANKS`. A row with an empty region applies
        to every region. A missing genus is derived from the species.
    """
    table = read_table(path, required=["species"], optional=["region", *MAIN_RANKS])
    if not len(table):
        remedy = "Add a row for each known species"
        raise make_input_error(path, "the checklist names no species", remedy)
    columns = {
        rank: [normalise_name(_normalise_spacing(name)) for name in table.get_column(rank)]
        for rank in MAIN_RANKS
    }
    genera, species = columns["genus"], columns["species"]
    errors = []
    for row, (genus, name) in enumerate(zip(genera, species, strict=True)):
        first_word, _, rest = name.partition(" ")
        is_epithet = name and (not rest or first_word.islower())
        if genus and is_epithet and make_name_key(genus) != make_name_key(first_word):
            name = f"{genus} {name}"
        if " " not in name:
            cause = f"'{name}' is not a species name" if name else "the species is missing"
            errors.append(table.make_error(row, "species", cause, "Write it as 'Genus species'"))
        species[row] = extract_binomial(name)
        if synonyms and species[row] in synonyms:
            species[row], genus = synonyms[species[row]], ""
        genera[row] = genus or _infer_genus(species[row])
    raise_together(errors)
    checklist = pd.DataFrame({"region": table.get_column("region"), **columns})
    return checklist.drop_duplicates(ignore_index=True)


def _infer_genus(species: str) -> str:
    """Return the genus in a species name, or "" for a name such as `Gobiidae sp.`."""
    return dict(build_ranked_lineage([("species", species.capitalize())])).get("genus", "")


def _normalise_spacing(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split())
