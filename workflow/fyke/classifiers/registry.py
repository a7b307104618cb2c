"""The classification methods. The config has a group of settings under each one's name."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from fyke.classifiers.ecotag.settings import OBITOOLS_SETTINGS, EcotagSettings
from fyke.classifiers.neural.protopnet.settings import ProtopnetSettings
from fyke.classifiers.neural.settings import CnnSettings, RawCnnSettings
from fyke.classifiers.phylo.settings import PhyloSettings
from fyke.classifiers.posterior.settings import PosteriorSettings
from fyke.classifiers.settings import MethodSettings

if TYPE_CHECKING:  # planning a run must not import NumPy
    from fyke.classifiers.model import MethodModule


@dataclass(frozen=True)
class Method:
    module: str  # imported only by the jobs that run it
    settings: type[MethodSettings]
    description: str  # a phrase with its citation, for the report's methods paragraph
    version: int = 1  # increase it when trained models or predictions change, to rerun their jobs
    network: bool = False  # training needs PyTorch
    uses_auxiliary_inputs: bool = False  # training reads the tree, communities and taxonomy
    raw_reads: bool = False  # it takes unmerged windows in place of denoised sequences
    denoised_method: str | None = None  # with `raw_reads`, its counterpart on denoised sequences
    gives_probabilities: bool = True  # the `has_probabilities` of its predictions
    explainable: bool = False  # `fyke explain` accepts its models
    reads_samples: bool = False  # its classifier may be a `SampleRescorer`
    prototypes: bool = False  # a job exports its prototypes and explains its detections

    def import_module(self) -> MethodModule:
        return cast("MethodModule", import_module(self.module))


METHODS: dict[str, Method] = {
    "posterior": Method(
        "fyke.classifiers.posterior.method",
        PosteriorSettings,
        "which turns alignments into probabilities calibrated on the reference itself",
        reads_samples=True,
    ),
    "ecotag": Method(
        "fyke.classifiers.ecotag.method",
        EcotagSettings,
        "the lowest common ancestor of the nearest references (Boyer et al. 2016)",
        gives_probabilities=False,
    ),
    "cnn": Method(
        "fyke.classifiers.neural.cnn.method",
        CnnSettings,
        "a convolutional network on denoised sequences (Flück et al. 2022)",
        network=True,
        explainable=True,
    ),
    "cnn-raw": Method(
        "fyke.classifiers.neural.cnn.method",
        RawCnnSettings,
        "a convolutional network on unmerged reads (Flück et al. 2022)",
        network=True,
        raw_reads=True,
        denoised_method="cnn",
        explainable=True,
    ),
    "protopnet": Method(
        "fyke.classifiers.neural.protopnet.method",
        ProtopnetSettings,
        "a network that scores species by their prototypes (Waggoner et al. 2025)",
        network=True,
        explainable=True,
        prototypes=True,
    ),
    "phylo": Method(
        "fyke.classifiers.phylo.method",
        PhyloSettings,
        "placement among the species of a phylogeny, weighted by any known communities "
        "(after Stalder et al., doi 10.1371/journal.pcbi.1013776)",
        network=True,
        uses_auxiliary_inputs=True,
        reads_samples=True,
    ),
}
DEFAULT_METHODS = ("posterior", "ecotag")
DEFAULT_NETWORK = "cnn"  # which `fyke evaluate` adds to the default methods
# The part of `--preset obitools` that selects and configures the method.
OBITOOLS_METHOD_CONFIG: dict[str, Any] = {"methods": ["ecotag"], "ecotag": OBITOOLS_SETTINGS}
