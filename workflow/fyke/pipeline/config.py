"""The config of a run. It gathers the settings that each stage and method declares for itself."""

import difflib
import json
import re
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    ValidationError,
    create_model,
    field_validator,
)

from fyke.classifiers.neural.settings import NoveltySettings
from fyke.classifiers.registry import DEFAULT_METHODS, METHODS, OBITOOLS_METHOD_CONFIG
from fyke.classifiers.settings import MethodSettings
from fyke.core.errors import UsageError
from fyke.core.settings import Settings, UserPath
from fyke.core.yaml_file import read_yaml
from fyke.curation.settings import CurationSettings
from fyke.ecology.settings import ComparisonSettings
from fyke.pipeline.settings import ClusterSettings, ShardSettings
from fyke.reads.settings import OBICLEAN_SETTINGS, DenoiseSettings, ReadSettings
from fyke.reference.settings import ReferenceSettings
from fyke.report.settings import ReportSettings

Values = dict[str, Any]

MIN_MISSPELLING_SIMILARITY = 0.83

# Every value is explicit, so that the preset stays the same when a default changes.
OBITOOLS_PRESET: Values = {
    **OBITOOLS_METHOD_CONFIG,
    "reading": {"primer_errors": 2, "join_mates": False, "trim_primer_copies": False},
    "denoising": {"algorithm": "obiclean", "min_count": 10, "ratio": 0.05, "per_pcr": False},
    "preparation": {"merge_qualified_names": False},
    "curation": {"enabled": False},
}


def _validate_method_name(name: str) -> str:
    if name not in METHODS:
        raise ValueError(f"there is no method {name!r}. {_suggest_name(name, METHODS)}")
    return name


MethodName = Annotated[str, AfterValidator(_validate_method_name)]


class MarkerConfig(Settings):
    """What may differ between markers. A marker inherits from the run what it does not set."""

    reference: UserPath | tuple[UserPath, ...] | None = None
    """The reference barcodes, in one file or a list of files. Without them, and without a model, a
    run gives sequence tables."""
    taxonomy: UserPath | None = None
    """An NCBI taxdump or a table of taxa, for a reference whose headers lack lineages."""
    checklist: UserPath | None = None
    """A table of the species known from each region."""
    tree: UserPath | None = None
    """A Newick tree of species, for `phylo`."""
    communities: UserPath | None = None
    """A table of `site` and `species`, for `phylo`."""
    models: dict[MethodName, UserPath] = Field(default_factory=dict)
    """Model directories to use in place of training, by method."""
    methods: tuple[MethodName, ...] = DEFAULT_METHODS
    """The methods to run, or `all`. The first leads the report."""
    reading: ReadSettings = ReadSettings()
    denoising: DenoiseSettings = DenoiseSettings()
    novelty: NoveltySettings = NoveltySettings()

    @field_validator("reference")
    @classmethod
    def _deduplicate_references(cls, value: Any) -> Any:
        """Store a single file as a path, however it was given."""
        paths = tuple(dict.fromkeys(value)) if isinstance(value, tuple) else (value,)
        return paths if len(paths) > 1 else next(iter(paths), None)

    @field_validator("methods", mode="before")
    @classmethod
    def _split_method_names(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        names = " ".join(map(str, value)).lower().replace(",", " ").split()
        return [*DEFAULT_METHODS, *METHODS] if names == ["all"] else names

    @field_validator("methods")
    @classmethod
    def _deduplicate_methods(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise ValueError("name at least one method")
        return tuple(dict.fromkeys(names))

    @property
    def reference_files(self) -> list[Path]:
        return [self.reference] if isinstance(self.reference, Path) else list(self.reference or ())

    @property
    def files(self) -> list[tuple[str, Path]]:
        """The setting and the path of each file that is given."""
        names = (name for name in MarkerConfig.model_fields if name != "reference")
        values = [("reference", path) for path in self.reference_files]
        values += [(name, getattr(self, name)) for name in names]
        return [(name, value) for name, value in values if isinstance(value, Path)]

    def get_method_settings(self, method: str) -> MethodSettings:
        settings: MethodSettings = getattr(self, method)
        return settings


class Config(MarkerConfig):
    """A Fyke run. Paths are relative to the config file."""

    samples: UserPath | None = None
    """The sample sheet, or an ngsfilter file."""
    reads: tuple[UserPath, ...] = Field((), max_length=2)
    """The FASTQ file, or pair of files, of a sheet that names none."""
    out: UserPath | None = None
    """The output directory."""
    markers: dict[str, MarkerConfig] = Field(default_factory=dict)
    """For each marker of the sheet, [its own settings](#settings-of-a-marker)."""
    preset: Literal["obitools"] | None = None
    """`obitools` runs the steps and thresholds of that pipeline, and none of Fyke's additions."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of every random draw."""
    preparation: ReferenceSettings = ReferenceSettings()
    curation: CurationSettings = CurationSettings()
    comparison: ComparisonSettings = ComparisonSettings()
    report: ReportSettings = ReportSettings()
    sharding: ShardSettings = ShardSettings()
    cluster: ClusterSettings = ClusterSettings()

    def list_input_files(self) -> list[tuple[str, Path]]:
        """Return the role and path of each input but the sheet, the reads and the models."""
        files = [
            (f"OBITools result {name}", path) for name, path in self.comparison.obitools.items()
        ]
        if self.curation.expected:
            files.append(("expected", self.curation.expected))
        for marker in (self, *self.markers.values()):
            files += marker.files
        return list(dict.fromkeys(files))


@cache
def config_model() -> type[Config]:
    """Return `Config` with a group of settings for each registered method."""
    markers_type = GenericAlias(dict, (str, _create_marker_model()))
    return _add_method_groups(Config, markers=(markers_type, Config.model_fields["markers"]))


@cache
def _create_marker_model() -> type[MarkerConfig]:
    return _add_method_groups(MarkerConfig)


def _add_method_groups[Model: BaseModel](base: type[Model], **fields: Any) -> type[Model]:
    fields |= {name: (method.settings, method.settings()) for name, method in METHODS.items()}
    return create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields)


def load_config(path: Path | None = None, options: Values | None = None) -> Config:
    """Return the config in the file at `path`, overridden by `options` from the command line."""
    return _merge_configs([path] if path else [], options or {})


def load_workflow_config(config: Values, files: Iterable[Path | str]) -> Config:
    """Return Snakemake's `config`, with what it took from `files` read by Fyke's rules.

    Snakemake reads `no` as false and `001` as 1, and does not keep the file to which a path is
    relative. What differs from the files came from its option --config.
    """
    paths = list(map(Path, files))
    from_files: Values = {}
    for path in paths:
        parse = json.loads if path.suffix == ".json" else yaml.safe_load
        from_files = _merge_values(from_files, parse(path.read_bytes()))
    return _merge_configs(paths, _subtract_values(config, from_files))


def load_module_config(config: Values) -> Config:
    """Return the config that another workflow passes to Fyke as its module.

    Top-level keys that Fyke lacks are that workflow's. Paths are relative to its working directory.
    """
    names = {name.replace("-", "_") for name in config_model().model_fields}
    own_keys = [key for key in config if str(key).lower().replace("-", "_") in names]
    for key in config.keys() - own_keys:
        for name in difflib.get_close_matches(str(key), names, 1, MIN_MISSPELLING_SIMILARITY):
            print(
                f"fyke: warning: {key} is no setting of Fyke. Did you mean {name}?", file=sys.stderr
            )
    return _merge_configs([], {key: config[key] for key in own_keys})


def _merge_configs(files: Iterable[Path], options: Values) -> Config:
    """Merge the preset, the files in their order and `options`; later values override.

    Each entry of `markers` is then merged over the run's values, and so is complete.
    """
    values: Values = {}
    for file in files:
        config = _validate_config(read_yaml(file) or {}, file.absolute().parent, f"{file}: ")
        values = _merge_values(values, config.model_dump(exclude_unset=True))
    config = _validate_config(options, Path.cwd())
    values = _merge_values(values, config.model_dump(exclude_unset=True))
    values = _merge_layer(OBITOOLS_PRESET if values.get("preset") else {}, values)
    config = _validate_config(values | {"markers": None}, Path.cwd())  # reports shared errors once
    if not values.get("markers"):
        return config
    inherited = {key: values[key] for key in values.keys() & _create_marker_model().model_fields}
    markers = {name: _merge_layer(inherited, own) for name, own in values["markers"].items()}
    return _validate_config(values | {"markers": markers}, Path.cwd())


def _merge_layer(base: Values, values: Values) -> Values:
    """Merge `values` over `base`, with their `novelty` as the default of each network's own."""
    networks = (name for name, m in METHODS.items() if "novelty" in m.settings.model_fields)
    novelty = {name: {"novelty": values["novelty"]} for name in networks if "novelty" in values}
    return _merge_values(_merge_values(base, novelty), values)


def _validate_config(values: Any, base_directory: Path, origin: str = "") -> Config:
    if not isinstance(values, dict):
        raise UsageError(f"{origin}a config is a YAML file of `key: value` lines.")
    try:
        return config_model().model_validate(values, context=base_directory)
    except ValidationError as error:
        first_errors: dict[str, Any] = {}
        for details in error.errors():
            first_errors.setdefault(_get_setting_name(details), details)
        lines = (origin + _describe_error(*item) for item in first_errors.items())
        raise UsageError("\n".join(lines)) from None


def _merge_values(base: Values, overrides: Values) -> Values:
    if overrides.get("algorithm") == "model":  # obiclean's settings go with the algorithm
        base = {key: value for key, value in base.items() if key not in OBICLEAN_SETTINGS}
    groups = {
        key: _merge_values(value, overrides[key])
        for key, value in base.items()
        if isinstance(value, dict) and isinstance(overrides.get(key), dict)
    }
    return base | overrides | groups


def _subtract_values(values: Values, base: Values) -> Values:
    """Return the part of `values` that `base` lacks or has with another value."""
    return {
        key: _subtract_values(value, base[key])
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in values.items()
        if key not in base or value != base[key]
    }


def _get_setting_name(details: Any) -> str:
    """Return an error's dotted setting, without pydantic's names for the members of a union."""
    prefix = _get_marker_prefix(details)
    parts = map(str, details["loc"][2 if prefix else 0 :])
    return prefix + ".".join(p for p in parts if not re.search(r"\[|^constrained-|^\d+$", p))


def _get_marker_prefix(details: Any) -> str:
    """Return `markers.NAME.` for an error in a marker's settings, and otherwise nothing."""
    location = details["loc"]
    return f"markers.{location[1]}." if len(location) > 2 and location[0] == "markers" else ""


def _describe_error(setting: str, details: Any) -> str:
    if details["type"] == "extra_forbidden":
        return _describe_unknown_key(setting, details)
    if details["type"] == "value_error":
        return f"{setting}: {details['ctx']['error']}".removeprefix(": ")
    if details["type"] in ("model_type", "dict_type"):
        return f"{setting}: give `key: value` lines below it, not {details['input']!r}."
    return f"{setting}: {details['msg']}, not {details['input']!r}."


def _describe_unknown_key(setting: str, details: Any) -> str:
    key, value, prefix = str(details["loc"][-1]), details["input"], _get_marker_prefix(details)
    names = list(_list_setting_names(_create_marker_model() if prefix else config_model(), prefix))
    if prefix and setting.removeprefix(prefix).lower() in config_model().model_fields:
        return f"{setting}: all markers share `{key}`. Move it to the top level."
    if prefix + key in names and "." in key:
        group, _, rest = key.partition(".")
        return f"{setting}: write `{group}:`, and indent `{rest}:` on the line below it."
    if value is None and re.search(r":|^\d+$", key):  # `{ratio:0.05}` or `{ratio: 0,05}`
        return f"{setting}: within braces, put a space after each colon and write decimal points."
    if matches := [name for name in names if name.endswith(f".{key}")]:
        return f"there is no setting {setting}. Did you mean {' or '.join(matches)}?"
    return f"there is no setting {setting}. {_suggest_name(setting, names)}"


def _list_setting_names(model: type[BaseModel], prefix: str = "") -> Iterable[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _list_setting_names(type(field.default), f"{prefix}{name}.")


def _suggest_name(unknown: str, names: Iterable[str]) -> str:
    """Suggest the most similar name, by its last part first: a key may be in the wrong group."""

    def compute_similarity(name: str) -> tuple[float, ...]:
        pairs = [(unknown.rpartition(".")[2], name.rpartition(".")[2]), (unknown, name)]
        return tuple(difflib.SequenceMatcher(None, a.lower(), b).ratio() for a, b in pairs)

    return f"Did you mean {max(names, key=compute_similarity)}?"
