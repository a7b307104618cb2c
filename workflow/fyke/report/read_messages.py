"""The sentences on the reads that both the console and the report's summary show."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fyke.reads.fates import FATES
from fyke.reads.statistics import REMEDIES
from fyke.report.formatting import format_count, format_list, format_percent
from fyke.results.read_loss import ReadLoss
from fyke.results.read_notes import load_read_notes

RAW_WINDOWS = "windows"  # stands for the denoising algorithm of a run without merged reads
DENOISING_REMEDIES = {
    "rare": "Check the run's base qualities, and whether the primers amplify unrelated DNA",
    "chimera": "Chimeras form in late PCR cycles: use fewer cycles or a longer extension",
}
ALGORITHM_REMEDIES = {
    "obiclean": {
        "rare": "Lower denoising.min_count, or set denoising.algorithm to model",
        "pcr_error": "Set denoising.algorithm to model, which counts such reads for their ASV",
    },
    RAW_WINDOWS: {"rare": "Lower cnn-raw.min_count"},
}


def describe_notes(path: Path) -> list[str]:
    """Return each note in the file of `write_read_notes`, after the names of its libraries."""
    return [f"{format_list(libraries, 3)}: {note}" for note, libraries in load_read_notes(path)]


def format_loss_heading(losses: list[ReadLoss], noun: str) -> str:
    return f"Heavy read loss in {format_count(len(losses), noun)}"


def describe_losses(losses: list[ReadLoss], algorithm: str, max_names: int) -> Iterator[str]:
    """Yield a text for each main fate of `losses`, with up to `max_names` names and the remedy.

    The fates are in the order of their first loss. `algorithm` is that of denoising.
    """
    remedies = REMEDIES | DENOISING_REMEDIES | ALGORITHM_REMEDIES.get(algorithm, {})
    items_by_fate = defaultdict(list)
    for loss in losses:
        items_by_fate[loss.fate].append(f"{loss.name} lost {format_percent(loss.fraction, 1)}")
    for fate, items in items_by_fate.items():
        meaning = FATES[fate][0].lower() + FATES[fate][1:]
        remedy = f" {remedies[fate]}." if fate in remedies else ""
        yield f"{format_list(items, max_names)}, mainly as {fate}: {meaning}{remedy}"
