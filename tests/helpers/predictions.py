"""Hand-written predictions."""

from fyke.classifiers.predictions import Predictions


def make_predictions(taxonomy, probabilities, **statistics):
    """Describe one query by a probability per taxon name. The first is its best species."""
    nodes = [taxonomy.names.index(name) for name in probabilities]
    statistics = {"best_species": nodes[0], "best_probability": 0.5, "identity": 1} | statistics
    return Predictions(
        {"query": [0] * len(nodes), "node": nodes, "probability": list(probabilities.values())},
        {name: [value] for name, value in statistics.items()},
    )
