"""The settings of `posterior`."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from fyke.classifiers.settings import ConditionalThresholds, MethodSettings
from fyke.core.settings import Fraction


class PosteriorSettings(MethodSettings):
    decision_fields = ("company_threshold", "exact_threshold")
    training_fields = ("unreferenced", "trials")

    threshold: Fraction | Literal["fitted"] = 0.85
    """The probability that a taxon needs. If you set it, it is also the default of the four other
    thresholds."""
    close_threshold: Fraction | None = 0.6
    """The probability that a taxon above species rank needs, from 97% identity to a reference."""
    company_threshold: Fraction | None = 0.6
    """The probability that a species needs, once the sequence is rescored by co-occurrence."""
    exact_threshold: Fraction | None = 0.4
    """The probability that a taxon needs, if the sequence is a barcode of exactly one species."""
    joining_threshold: Fraction | None = 0.5
    """The probability that a taxon needs, if it is already detected in the sample."""
    any_identity: Fraction = 0.75
    """Below this identity to the nearest reference, a sequence is `unknown`."""
    unreferenced: Annotated[float, Field(gt=0, lt=1)] | Literal["auto"] = "auto"
    """The fraction of the samples' species that the reference is expected to lack. `auto` takes
    the fraction of its records that are their species' only one, limited to 0.15 to 0.4."""
    trials: int = Field(2000, ge=1)
    """The number of records in each kind of leave-out trial. More are slower and add little."""

    @model_validator(mode="before")
    @classmethod
    def _propagate_threshold(cls, values: Any) -> Any:
        # pydantic runs the base class's normalisation of keys only after this validator.
        values = cls._normalise_input(values)  # type: ignore[operator]
        if isinstance(values, dict) and values.get("threshold", "fitted") != "fitted":
            names = [name for name in cls.model_fields if name.endswith("_threshold")]
            return dict.fromkeys(names, values["threshold"]) | values
        return values

    def get_conditional_thresholds(self) -> ConditionalThresholds:
        return ConditionalThresholds(
            self.close_threshold, self.company_threshold, self.exact_threshold
        )
