"""References and requests for the tests of `fyke evaluate`."""

from fyke.classifiers.registry import METHODS
from fyke.evaluation.experiments import EvaluationRequest
from fyke.reference.prepare import load_reference
from helpers.references import write_reference


def make_reference(directory, records):
    return load_reference(write_reference(directory / "reference.fasta", records))[0]


def make_request(reference, methods, split_count=3):
    settings = {name: method.settings().model_dump(mode="json") for name, method in METHODS.items()}
    return EvaluationRequest(reference, methods, settings, range(split_count))
