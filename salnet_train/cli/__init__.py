"""The `salnet` command.

Each subcommand imports its implementation when it runs, so that `--help` does not wait for torch.
"""

from salnet_train.cli import (
    classifiers,
    evaluation,
    export,
    prediction,
    suggestion,
    tables,
    training,
    workflow,
)
from salprep.cli import create_app
from salprep.errors import run_command
from salprep.runtime.garbage_collection import configure_garbage_collector

app = create_app(
    "Label photos from a few examples, run the workflow, or train and evaluate SalNet."
)

# `run` and `resume` forward unknown arguments to Snakemake, and print their own help text.
_FORWARD_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}

app.command("predict")(prediction.predict_labels)
app.command("fit")(classifiers.fit_classifier)
app.command("update")(classifiers.update_classifier)
app.command("suggest")(suggestion.suggest_photos)
app.command("clear-cache")(prediction.clear_embedding_cache)
app.command("run", context_settings=_FORWARD_ARGUMENTS, add_help_option=False)(
    workflow.run_workflow
)
app.command("resume", context_settings=_FORWARD_ARGUMENTS, add_help_option=False)(
    workflow.resume_workflow
)
app.command("pretrain")(training.run_pretraining)
app.command("train")(training.run_episodic_training)
app.command("evaluate")(evaluation.run_evaluation)
app.command("table")(tables.tabulate_results)
app.command("backgrounds")(evaluation.plot_backgrounds)
app.command("pairs")(evaluation.plot_pairs)
app.command("export")(export.export_onnx)
app.command("import-authors")(training.import_authors_weights)


def main() -> None:
    """Run the `salnet` command with the arguments of this process."""
    configure_garbage_collector()
    run_command(app)
