"""A sample that loses many reads is named on the console and in the report."""

import pytest

from fyke.cli.summary import summarise_losses
from fyke.results.read_loss import ReadLoss, find_read_losses


def find_per_sample_losses(fates_by_sample):
    """Each sample has a file of its own, in which `unmerged` reads reach no PCR."""
    pcrs = [(name, "pcr", name, "negative" * (name == "blank")) for name in fates_by_sample]
    fates = [
        (name, "" if fate in ("unmerged", "other_marker") else "pcr", fate, read_count)
        for name, counts in fates_by_sample.items()
        for fate, read_count in counts.items()
    ]
    return find_read_losses(fates, pcrs)


def test_a_sample_that_loses_a_quarter_is_found_but_no_blank_or_tiny_sample():
    fates = {
        "pond": {"kept": 7400, "unmerged": 2500, "rare": 100},
        "river": {"kept": 9000, "rare": 1000},
        "lake": {"kept": 10_000},
        "blank": {"too_short": 10_000},
        "failed": {"too_short": 200},
        "empty": {"kept": 0},
    }
    assert find_per_sample_losses(fates) == ([ReadLoss("pond", 0.26, "unmerged")], [])
    assert find_per_sample_losses({"tiny": {"kept": 10, "rare": 30}}) == ([], [])


def test_a_minor_marker_does_not_bear_the_losses_of_the_whole_file():
    fates = {"pond": {"kept": 1000, "unmerged": 1000, "other_marker": 9000}}
    assert find_per_sample_losses(fates) == ([], [])


def test_reads_of_no_pcr_count_for_a_tagged_library_and_replicates_are_pooled():
    pcrs = [("lib", "a1", "a", ""), ("lib", "a2", "a", ""), ("lib", "b", "b", "")]
    fates = [("a1", "kept", 500), ("a2", "chimera", 500), ("b", "kept", 1000)]
    fates.append(("", "unknown_tag", 4000))
    assert find_read_losses([("lib", *row) for row in fates], pcrs) == (
        [ReadLoss("a", 0.5, "chimera")],
        [ReadLoss("lib", 0.75, "unknown_tag")],
    )


@pytest.mark.parametrize(
    ("algorithm", "remedy"),
    [("obiclean", "Lower denoising.min_count"), ("model", "base qualities")],
)
def test_the_console_stays_short_when_many_samples_lose_reads(algorithm, remedy):
    fates = ["rare", "unmerged", "too_short", "too_long", "chimera"]
    losses = [ReadLoss(f"s{index}", 0.9 - index / 1000, fates[index % 5]) for index in range(500)]
    heading, first, *others = summarise_losses(losses, "sample", algorithm)
    assert heading == "Heavy read loss in 500 samples:"
    assert "s0 lost 90%" in first
    assert "97 more, mainly as rare" in first
    assert remedy in first
    assert len(others) == 3
    assert "report" in others[-1]
