"""The settings of `phylo`."""

from typing import Any, Literal

from pydantic import Field

from fyke.classifiers.neural.settings import Device
from fyke.classifiers.settings import MethodSettings
from fyke.core.settings import Fraction


class PhyloSettings(MethodSettings):
    any_identity: Fraction = 0.7
    """Below this identity a sequence is `unknown`."""

    model: Literal["alignment", "embedding"] = "alignment"
    """`alignment` is Fyke's own model. `embedding` is that of Stalder et al."""
    unbarcoded_share: float = Field(0.25, ge=0.02, le=0.9)
    """The expected fraction of sequences from species without a barcode. For `alignment` with
    communities it is a prior, which the sequences of each sample update."""
    embedding_epochs: int = Field(30, ge=1)
    """For `embedding`: training epochs over the species of the tree."""
    encoder_epochs: int = Field(30, ge=1)
    """For `embedding`: training epochs over the barcodes."""
    community_epochs: int = Field(3, ge=1)
    """For `embedding`: training epochs over the communities."""
    device: Device = "auto"
    """The device for training and for the DNA encoder. `auto` selects CUDA if there is a GPU."""

    @property
    def predicts_with_network(self) -> bool:
        return self.model == "embedding"

    def get_training_parts(self) -> dict[str, dict[str, Any]]:
        if self.model != "embedding":
            return {}
        common = {"model", "device", "embedding_epochs"}
        return {
            "embedding": self.model_dump(include=common),
            "encoder": self.model_dump(include={*common, "encoder_epochs"}),
        }
