import pytest

from helpers.results import SPECIAL_NAMES, make_lineage, make_pcr, write_run, write_test_report


@pytest.fixture(scope="session")
def full_report(tmp_path_factory):
    """A page with every section, and with markup in every field that users supply."""
    directory = tmp_path_factory.mktemp("report")
    markup = "</svg></script><img src=x onerror=alert(1)>"
    pcrs = [
        make_pcr(
            name,
            library=markup,
            site=markup,
            region=SPECIAL_NAMES[index % 2],
            latitude=index,
            longitude=1,
        )
        for index, name in enumerate(SPECIAL_NAMES)
    ]
    lineages = [
        make_lineage(markup),
        "",
        "Aliidae",
        *(make_lineage(f"n{number}") for number in range(30)),
    ]
    methods = {
        method: {
            (str(row), lineages[row - (row % 7 == shift)]): {
                name: (row + 1) ** 2 * ((row + index + shift) % 4)
                for index, name in enumerate(SPECIAL_NAMES)
            }
            for row in range(len(lineages))
        }
        for shift, method in enumerate(["ecotag", "cnn", "cnn-raw"], 1)
    }
    checklist = directory / "checklist.tsv"
    checklist.write_text("species\nFictus n1\nFictus <b>\n")
    return write_test_report(
        directory, *write_run(directory, pcrs, methods, checklist), min_reads=(0, 50)
    )
