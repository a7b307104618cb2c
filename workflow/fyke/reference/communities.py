"""Species co-occurrence data: surveyed sites, or the grid cells of range maps."""

from collections import defaultdict
from pathlib import Path

from fyke.core.errors import make_input_error, raise_together
from fyke.core.table_reader import Table, parse_number, read_table
from fyke.reference.names import normalise_name

type Communities = dict[str, list[str]]  # site -> distinct species; both are sorted

PRESENCE_KEYS = ("count", "abundance", "total", "value", "presence", "present", "occurrencestatus")


def read_communities(path: Path) -> Communities:
    """Read a table with a row for each species at each site, ignoring absences and empty sites."""
    table = read_table(path, required=["site", "species"])
    raw_names = table.get_column("species")
    names = {raw_name: normalise_name(raw_name) for raw_name in set(raw_names)}
    species_by_site: dict[str, set[str]] = defaultdict(set)
    errors, absence_rows = [], _find_absence_rows(table)
    for row, (site, raw_name) in enumerate(zip(table.get_column("site"), raw_names, strict=True)):
        if names[raw_name] and not site:
            remedy = "Name it in every row"
            errors.append(table.make_error(row, "site", "the site is missing", remedy))
        elif names[raw_name] and row not in absence_rows:
            species_by_site[site].add(names[raw_name])
    raise_together(errors)
    if all(len(species) < 2 for species in species_by_site.values()):
        remedy = "Provide a row for each species at each site"
        raise make_input_error(path, "no site has two species", remedy)
    if len(species_by_site) > 2 and len(set(map(frozenset, species_by_site.values()))) == 1:
        remedy = "Omit the rows of absent species, or name the column of their zeros `count`"
        raise make_input_error(path, "all sites have the same species", remedy)
    return {site: sorted(species_by_site[site]) for site in sorted(species_by_site)}


def _find_absence_rows(table: Table) -> set[int]:
    """Find the rows that record an absence, as in a matrix that was melted with its zeros."""
    return {
        row
        for key in PRESENCE_KEYS
        if key in table
        for row, cell in enumerate(table.get_column(key))
        if parse_number(cell) == 0 or cell.casefold() in ("false", "no", "absent")
    }
