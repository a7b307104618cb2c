"""Runs every analysis of a run, and collects the tables of the `comparison` directory."""

import pandas as pd

from fyke.classifiers.model_directory import load_synonyms
from fyke.classifiers.name_matches import (
    count_name_matches,
    list_partial_matches,
    read_name_matches,
)
from fyke.ecology import agreement, ordination, rank_agreement
from fyke.ecology.controls import check_controls
from fyke.ecology.settings import ComparisonSettings
from fyke.ecology.species_lists import SpeciesLists
from fyke.reference.audit import Audit
from fyke.reference.barcodes import Reference
from fyke.reference.checklist import read_checklist
from fyke.results.run_results import RunResults


class Comparison:
    """The results of the analyses.

    Attributes
    ----------
    tables
        By file stem. A table that does not apply has no rows; those of the reference audit are
        absent from a run without a prepared reference.
    """

    def __init__(
        self, run: RunResults, settings: ComparisonSettings, seed: int, threads: int
    ) -> None:
        models = [method.files.model for method in run.methods if method.files.model]
        checklist = None
        if run.files.checklist:
            synonyms = {old: new for model in models for old, new in load_synonyms(model).items()}
            checklist = read_checklist(run.files.checklist, synonyms)
        self.settings = settings
        self.species_lists = SpeciesLists(run, checklist)
        self.agreements = agreement.measure_agreement(run, settings.min_reads, threads)
        self.ordinations = ordination.ordinate_samples(run, settings.abundance == "shares")
        name_matches = next(filter(None, map(read_name_matches, models)), {})
        self.tables: dict[str, pd.DataFrame] = {
            "agreement": agreement.tabulate_agreement(self.agreements),
            "agreement_summary": agreement.summarise_agreement(self.agreements),
            "raw_against_clean": agreement.compare_raw_with_denoised(self.agreements),
            "disagreements": rank_agreement.tabulate_disagreements(run),
            "rank_agreement": rank_agreement.tabulate_rank_agreement(run),
            "name_counts": count_name_matches(name_matches),
            "names": list_partial_matches(name_matches),
            "ordination": ordination.tabulate_ordinations(run, self.ordinations),
            "ordination_tests": ordination.compare_ordinations(self.ordinations, seed),
            "checklist": self.species_lists.compare_with_checklist(),
            "overlap": self.species_lists.tabulate_overlap(),
            "species": self.species_lists.tabulate_species(),
            "single_source": self.species_lists.tabulate_single_source(),
            "positive_controls": check_controls(run),
        }
        if run.files.reference:
            audit = Audit(Reference.load(run.files.reference))
            self.tables |= {
                "shared_barcodes": audit.find_shared_barcodes(set(run.curated.table["sequence"])),
                "mislabelled": audit.find_mislabelled_records(),
                "unsequenced": audit.find_unsequenced_species(checklist),
            }
