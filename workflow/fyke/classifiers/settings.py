"""The settings that every method has."""

from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field, model_validator

from fyke.core.settings import Fraction, Settings


class ConditionalThresholds(NamedTuple):
    """Probabilities that replace `threshold` for some queries. None leaves it in force."""

    close: float | None = None  # above species rank, for a query that is close to a barcode
    cooccurrence: float | None = None  # for a species, where the statistic `in_company` is set
    sole_match: float | None = None  # for any rank, where the statistic `sole_match` is set


class MethodSettings(Settings):
    """Only the decision step reads these, so a change repeats no training or classification."""

    # Fields of a subclass that neither training nor classification reads.
    decision_fields: ClassVar[tuple[str, ...]] = ()
    # Fields of a subclass that only training reads, so that a saved model cannot apply them.
    training_fields: ClassVar[tuple[str, ...]] = ()

    threshold: Fraction | Literal["fitted"] = 0.9
    """The probability that a taxon needs, or `fitted` for the value that training chose."""
    close_threshold: Fraction | None = None
    """If set, it replaces `threshold` above species rank, from 97% identity to a reference."""
    joining_threshold: Fraction | None = None
    """If set, it replaces `threshold` for a taxon that is already detected in the sample."""
    species_identity: Fraction = 0
    """The identity to the nearest reference that a species needs."""
    genus_identity: Fraction = 0
    """The identity to the nearest reference that a genus needs."""
    family_identity: Fraction = 0
    """The identity to the nearest reference that a family, subfamily or tribe needs."""
    any_identity: Fraction = 0
    """Below this identity to the nearest reference, a sequence is `unknown`."""
    unlisted_weight: float = Field(0.1, gt=0, le=1)
    """The prior weight of a species that a region's checklist omits, relative to a listed one."""
    every_rank: bool = False
    """Also report subspecies, subgenera and unranked clades, instead of the usual rank above."""

    @model_validator(mode="before")
    @classmethod
    def _ignore_inapplicable_thresholds(cls, values: Any) -> Any:
        """Accept `company_threshold` and `exact_threshold` in the config group of any method."""
        if not isinstance(values, dict):
            return values
        ignored = {"company_threshold", "exact_threshold"} - cls.model_fields.keys()
        return {
            key: value
            for key, value in values.items()
            if str(key).lower().replace("-", "_") not in ignored
        }

    @property
    def predicts_with_network(self) -> bool:
        """Whether prediction runs a PyTorch network, and so needs the extra `networks`."""
        return False

    def get_conditional_thresholds(self) -> ConditionalThresholds:
        return ConditionalThresholds(close=self.close_threshold)

    def get_training_parts(self) -> dict[str, dict[str, Any]]:
        """Return the parts that are trained in jobs of their own before the final job.

        Each part's name maps to the settings that it depends on, in training order.
        """
        return {}

    def get_model_settings(self) -> dict[str, Any]:
        """Return the settings that training and classification read, as JSON values."""
        excluded = {*MethodSettings.model_fields, *self.decision_fields}
        return self.model_dump(mode="json", exclude=excluded)

    @classmethod
    def get_sweep_values(cls, barcode_length: int) -> dict[str, tuple[float, ...]]:
        """Return the values of each setting that `fyke evaluate` compares, for a marker length."""
        return {}
