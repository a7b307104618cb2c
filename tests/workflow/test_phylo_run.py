"""phylo's published model, whose three parts are jobs of their own."""

import shutil

import pytest

from fyke.classifiers.manifest import read_manifest
from fyke.demo.truth import compare_with_truth
from helpers.commands import (
    list_executed_rules,
    make_run_arguments,
    parse_planned_jobs,
    read_result_table,
    run_fyke,
)

PARTS = {"embed_tree", "train_encoder", "train_cooccurrence"}


class Project:
    def __init__(self, campaign, directory):
        self.campaign, self.out, self.config = (
            campaign,
            directory / "out",
            directory / "config.yaml",
        )
        self.communities = shutil.copy(campaign / "communities.tsv", directory)
        self.config.write_text("phylo: {model: embedding}")
        self.options = ["--config", self.config, "--communities", self.communities, "--cores", 1]
        self.tree = ["--tree", campaign / "tree.nwk"]

    def run(self, *extra_arguments):
        arguments = make_run_arguments(self.campaign, self.out)
        return run_fyke(
            *arguments, "--methods", "phylo", *self.options, *self.tree, *extra_arguments
        ).stdout

    def plan_jobs(self):
        """The rules that would run, each with its lines."""
        return dict(parse_planned_jobs(self.run("--dry-run")))


@pytest.fixture(scope="module")
def project(campaign, tmp_path_factory):
    return Project(campaign, tmp_path_factory.mktemp("phylo"))


def test_each_part_requests_a_gpu(project):
    tagged = {rule for rule, lines in project.plan_jobs().items() if "gpu=1" in lines}
    assert tagged == PARTS | {"classify_network"}


@pytest.mark.extended
def test_the_three_jobs_give_the_model_of_fyke_train(campaign, project, tmp_path):
    project.run()
    manifest = read_manifest(project.out / "phylo/model")
    (primers,) = manifest.primers
    inputs = ["--reference", campaign / "reference.fasta", *project.options, *project.tree]
    inputs += ["--primers", primers.forward, primers.reverse]
    run_fyke("train", "--method", "phylo", *inputs, "--out", tmp_path / "model")
    assert read_manifest(tmp_path / "model") == manifest
    outcome = compare_with_truth(project.out, campaign / "truth.tsv", "phylo")
    assert len(outcome.found) > 100
    assert len(outcome.false) <= 0.02 * len(outcome.found)


def test_new_communities_leave_the_embedding_and_the_encoder_alone(project):
    project.run()
    surveys = read_result_table(project.communities)
    surveys[len(surveys) // 2 :].to_csv(project.communities, sep="\t", index=False)
    assert list_executed_rules(project.out, project.run) & PARTS == {"train_cooccurrence"}
    project.config.write_text("phylo: {model: embedding, encoder_epochs: 5}")
    assert project.plan_jobs().keys() & PARTS == {"train_encoder", "train_cooccurrence"}
