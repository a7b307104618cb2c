"""The settings of `protopnet`."""

from typing import Literal

from pydantic import Field

from fyke.classifiers.neural.settings import NetworkSettings
from fyke.core.settings import Fraction

RecipeName = Literal["tied", "paper"]


class ProtopnetSettings(NetworkSettings):
    latent_weight: Fraction = 0.7
    """The weight of the backbone's features in a similarity. The rest is that of the bases."""
    prototype_length: int = Field(5, ge=1, le=100)
    """The length of a prototype, in units of two bases."""
    prototypes: int = Field(10, ge=1, le=50)
    """The number of prototypes per species. Waggoner et al. have 3."""
    channels: int = Field(32, ge=1, le=1024)
    """The number of channels in each layer of the backbone. Waggoner et al. have 512."""
    depth: int = Field(1, ge=1, le=8)
    """The number of layers in the backbone."""
    stride: int = Field(1, ge=1, le=2)
    """The distance in bases between the windows that a prototype is compared with. Waggoner et al.
    have 2, with which one indel misaligns the rest of a sequence."""
    recipe: RecipeName = "tied"
    """The phases of training. `tied` is Fyke's own, and `paper` has those of Waggoner et al."""
    effort: float = Field(1, gt=0, le=100)
    """A factor on the number of steps of every phase."""
    cluster_weight: float = Field(1, ge=0, le=100)
    """The weight of the loss that moves a prototype of a species towards each of its sequences."""
    separation_weight: float = Field(0.3, ge=0, le=100)
    """The weight of the loss that moves other species' prototypes away from those sequences."""
    l1_weight: float = Field(1e-4, ge=0, le=1)
    """The weight of the L1 penalty on a species' weights for other species' prototypes."""

    @classmethod
    def get_sweep_values(cls, barcode_length: int) -> dict[str, tuple[float, ...]]:
        return {
            "latent_weight": (0, 0.3, 0.5, 0.7, 0.9, 1),
            "prototype_length": tuple(n for n in (1, 3, 5, 9, 15) if n <= barcode_length // 2),
            "depth": (1, 2, 3, 4),
        }
