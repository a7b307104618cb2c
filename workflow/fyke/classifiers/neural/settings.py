"""The settings of `cnn` and `cnn-raw`, and those that `protopnet` shares with them."""

from typing import Any, Literal

from pydantic import Field, model_validator

from fyke.classifiers.ecotag.settings import EcotagSettings
from fyke.classifiers.settings import MethodSettings
from fyke.core.settings import Fraction, Settings

Architecture = Literal["words", "fluck", "waggoner", "fujisawa", "transformer"]
Device = Literal["auto", "cpu", "cuda"]
DetectorName = Literal[
    "divergence", "k2p", "identity", "softmax", "energy", "mahalanobis", "vote", "none"
]
DISTANCE_DETECTORS = ("divergence", "k2p", "identity")
NETWORK_DETECTORS = ("softmax", "energy", "mahalanobis")

_ECOTAG_DEFAULTS = {name: field.default for name, field in EcotagSettings.model_fields.items()}


class NoveltySettings(Settings):
    """How networks detect species that the reference lacks. A change repeats no training."""

    detector: DetectorName = "divergence"
    """`divergence`, `k2p` and `identity` measure the distance to the nearest barcode. `softmax`,
    `energy` and `mahalanobis` score the network's activations, and `vote` is their majority."""
    accept: float = Field(0.99, gt=0, le=1)
    """The fraction of new haplotypes of referenced species that the detector accepts. An exact
    match is always accepted."""


class NetworkSettings(MethodSettings):
    species_identity: Fraction = _ECOTAG_DEFAULTS["species_identity"]
    """The identity to the nearest reference that a species needs."""
    genus_identity: Fraction = _ECOTAG_DEFAULTS["genus_identity"]
    """The identity to the nearest reference that a genus needs."""
    family_identity: Fraction = _ECOTAG_DEFAULTS["family_identity"]
    """The identity to the nearest reference that a family, subfamily or tribe needs."""
    any_identity: Fraction = _ECOTAG_DEFAULTS["any_identity"]
    """Below this identity to the nearest reference, a sequence is `unknown`."""

    noise: Literal[0, 1, 2] = 2
    """The level of noise in training: none, 5% or 10% substitutions, with up to 2 or 4 indels."""
    fit_threshold: bool = False
    """Train a second network with barcodes held out, and store the threshold that has the best
    F-beta score on them. `threshold: fitted` turns this on."""
    beta: float = Field(0.3, gt=0)
    """The beta of that F-beta score. Below 1, precision counts for more than recall."""
    device: Device = "auto"
    """Where the network runs. `auto` uses CUDA if the job has a GPU, and otherwise the CPU. A GPU
    that PyTorch cannot use is an error, unless this is `cpu`."""
    novelty: NoveltySettings = NoveltySettings()

    @model_validator(mode="before")
    @classmethod
    def _enable_threshold_fitting(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("threshold") == "fitted":
            return values | {"fit_threshold": True}
        return values

    @property
    def predicts_with_network(self) -> bool:
        return True


class CnnSettings(NetworkSettings):
    architecture: Architecture = "words"
    """`words` is Fyke's own network, which sums k-mer embeddings. The others are published ones."""
    epochs: int | None = Field(None, ge=1)
    """How often training samples each species. The default depends on the architecture and on the
    size of the reference."""
    batch_size: int | None = Field(None, ge=2, le=65_536)
    """The number of sequences in a training step. The default depends on the architecture."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The peak learning rate. The default depends on the architecture."""


class RawCnnSettings(CnnSettings):
    window: int | None = Field(None, ge=20)
    """The maximum number of bases after the primer that the network reads. The default depends on
    the barcode lengths. Set it if reads are much shorter than the marker, to train faster."""
    min_count: int = Field(2, ge=1)
    """The number of reads in the whole run that a window needs to be classified. A singleton is
    too rare to make a detection, but 1 adds singletons to the counts."""

    def get_model_settings(self) -> dict[str, Any]:
        settings = super().get_model_settings()
        del settings["min_count"]
        return settings
