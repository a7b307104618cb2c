"""The job that trains the embedding model in parts. `fyke train` gives the same model."""

from pathlib import Path

from safetensors.numpy import load_file, save_file

from fyke.classifiers.auxiliary import AuxiliaryData
from fyke.classifiers.model import AuxiliaryInputs, TrainingContext
from fyke.classifiers.model_directory import save_model
from fyke.classifiers.phylo.index_builder import build_species_index
from fyke.classifiers.phylo.method import fit_weights, fit_with_data
from fyke.classifiers.phylo.settings import PhyloSettings
from fyke.core.atomic import atomic_path
from fyke.reference.barcodes import Reference


def train_part(
    part: str | None,
    reference_path: Path,
    auxiliary_inputs: AuxiliaryInputs,
    settings: PhyloSettings,
    seed: int,
    threads: int,
    checkpoint_directory: Path,
    output_path: Path,
    previous_path: Path | None = None,
) -> None:
    """Train `part`, and write its arrays and those at `previous_path` to the file `output_path`.

    If `part` is None, train the last part and write the model directory `output_path`.
    """
    reference, data = Reference.load(reference_path), AuxiliaryData.read(auxiliary_inputs)
    context = TrainingContext(seed, threads, checkpoint_directory, auxiliary_inputs)
    arrays = load_file(previous_path) if previous_path else None
    if part:
        index = build_species_index(reference, data)
        arrays = fit_weights(index, settings, context, [part], arrays)
        with atomic_path(output_path) as temporary_path:
            save_file(arrays, temporary_path)
    else:
        state = fit_with_data(reference, data, settings, context, ["cooccurrence"], arrays)
        save_model(output_path, "phylo", state, reference, settings, seed)
