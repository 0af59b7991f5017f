# Result tables, their plots, and the sheets of sample images.

from salnet_train.plan.experiments import build_table_options
from salnet_train.plan.experiments import create_detector_comparison
from salnet_train.plan.stores import Stores
from salnet_train.plan.stores import list_mask_stores
from salnet_train.plan.table_names import list_table_copies

COMPARISON_OPTIONS = ["--axis=detector"]


def include_in_report(path, output_type, topic):
    """Flag the output `path` for `--report`, with the caption workflow/report/`output_type`.rst."""
    return report(
        path,
        caption=f"../report/{output_type}.rst",
        category="{dataset}",
        labels={"topic": topic, "kind": output_type},
    )


def list_comparison_inputs(dataset, wildcards):
    """Return the evaluations on `dataset` of the two detectors in `wildcards`."""
    experiment = create_detector_comparison(wildcards.detector, wildcards.other_detector)
    return plan.list_table_inputs(dataset, experiment)


def format_table_artifact(dataset, options, templates, wildcards):
    """Return the parameter `artifact` of a table whose output paths are `templates`."""
    output_paths = [template.format(**wildcards) for template in templates]
    return format_artifact("table", options, copy_paths=list_table_copies(dataset, output_paths))


def format_experiment_artifact(dataset, wildcards):
    """Return the parameter `artifact` of the table of the experiment in `wildcards`."""
    options = build_table_options(dataset, dataset.get_experiment(wildcards.experiment))
    templates = paths.EXPERIMENT_TABLE, paths.EXPERIMENT_PLOT
    return format_table_artifact(dataset, options, templates, wildcards)


def format_comparison_artifact(dataset, wildcards):
    """Return the parameter `artifact` of the table of the two detectors in `wildcards`."""
    templates = paths.COMPARISON_TABLE, paths.COMPARISON_PLOT
    return format_table_artifact(dataset, COMPARISON_OPTIONS, templates, wildcards)


def format_paper_artifact(dataset, wildcards):
    """Return the parameter `artifact` of the .md, .tex or .pdf file in `wildcards`."""
    is_experiment = "experiment" in wildcards.keys()
    template = paths.EXPERIMENT_PAPER_FILE if is_experiment else paths.COMPARISON_PAPER_FILE
    options = build_paper_options(dataset, wildcards)
    return format_table_artifact(dataset, options, [template], wildcards)


def build_paper_options(dataset, wildcards):
    """Return the options of `salnet table` that precede the path of a .md, .tex or .pdf file."""
    if wildcards.suffix != "pdf":
        return ["--out"]
    if "experiment" in wildcards.keys():
        return [f"--axis={dataset.get_experiment(wildcards.experiment).axis}", "--plot"]
    return [*COMPARISON_OPTIONS, "--plot"]


def get_shifted_saliency_store(dataset, wildcards):
    """Return the saliency store of the default detector on the composites of `dataset`."""
    return Stores.from_config(dataset, dataset.config.detector).get_shifted().main_path


def bind_default_run(function):
    """Return an input function that calls `function(run)` for the dataset's default run."""
    return bind_dataset(lambda dataset, _: function(plan.get_default_run(dataset)))


def get_pairs_inputs(run):
    """Return the stores of `run`, or raise `InputError` if its method has no pairs to plot."""
    run.config.check_builtin_mixing()
    return run.stores.get_inputs(run.uses_dilation)


rule experiment:
    input:
        bind_experiment(plan.list_table_inputs),
    output:
        table=include_in_report(paths.EXPERIMENT_TABLE, "table", "{experiment}"),
        plot=include_in_report(paths.EXPERIMENT_PLOT, "plot", "{experiment}"),
    log:
        paths.LOGS["experiment"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=bind_dataset(format_experiment_artifact),
        options=bind_experiment(build_table_options),
    shell:
        RUN_IF_STALE + "{SALNET:q} table {input:q} --out {output.table:q} --plot {output.plot:q} "
        "{params.options:q} --overwrite"


use rule experiment as two_detectors with:
    input:
        bind_dataset(list_comparison_inputs),
    output:
        table=include_in_report(paths.COMPARISON_TABLE, "table", "{detector} vs {other_detector}"),
        plot=include_in_report(paths.COMPARISON_PLOT, "plot", "{detector} vs {other_detector}"),
    log:
        paths.LOGS["two_detectors"],
    params:
        artifact=bind_dataset(format_comparison_artifact),
        options=COMPARISON_OPTIONS,


rule format_experiment:
    input:
        paths.EXPERIMENT_TABLE,
    output:
        paths.EXPERIMENT_PAPER_FILE,
    log:
        paths.LOGS["format_experiment"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=bind_dataset(format_paper_artifact),
        options=bind_dataset(build_paper_options),
    shell:
        RUN_IF_STALE + "{SALNET:q} table {input:q} {params.options:q} {output:q} --overwrite"


use rule format_experiment as format_two_detectors with:
    input:
        paths.COMPARISON_TABLE,
    output:
        paths.COMPARISON_PAPER_FILE,
    log:
        paths.LOGS["format_two_detectors"],


rule sheet:
    input:
        bind_dataset(lambda dataset, _: list_mask_stores(dataset)),
    output:
        include_in_report(paths.MASK_SHEET, "sheet", "masks"),
    log:
        paths.LOGS["sheet"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=lambda wildcards: format_artifact("sheet"),
    shell:
        RUN_IF_STALE + "{SALPREP:q} sheet {input:q} {output:q} --overwrite"


use rule sheet as composite_sheet with:
    input:
        bind_dataset(get_shifted_saliency_store),
    output:
        include_in_report(paths.COMPOSITE_SHEET, "sheet", "composites"),
    log:
        paths.LOGS["composite_sheet"],


rule coverage:
    input:
        bind_dataset(lambda dataset, _: list_mask_stores(dataset)),
    output:
        include_in_report(paths.MASK_COVERAGE, "coverage", "masks"),
    log:
        paths.LOGS["coverage"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=lambda wildcards: format_artifact("coverage"),
    shell:
        RUN_IF_STALE + "{SALPREP:q} coverage {input:q} --out {output:q} --overwrite"


rule backgrounds:
    input:
        weights=bind_default_run(lambda run: run.weights_path),
        store=bind_default_run(lambda run: run.stores.main_path),
    output:
        include_in_report(paths.BACKGROUND_SHEET, "backgrounds", "prior"),
    log:
        paths.LOGS["backgrounds"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(4000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=lambda wildcards: format_artifact("backgrounds"),
        run=subpath(input.weights, parent=True),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} 0 "
        "{SALNET:q} backgrounds {params.run:q} {input.store:q} {output:q} --overwrite"


rule pairs:
    input:
        unpack(bind_default_run(get_pairs_inputs)),
        weights=bind_default_run(lambda run: run.weights_path),
    output:
        include_in_report(paths.PAIR_SHEET, "pairs", "hallucination"),
    log:
        paths.LOGS["pairs"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(4000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=lambda wildcards: format_artifact("pairs"),
        run=subpath(input.weights, parent=True),
        options=bind_default_run(lambda run: run.stores.build_options(run.uses_dilation)),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} 0 "
        "{SALNET:q} pairs {params.run:q} {input.store:q} {output:q} {params.options:q} --overwrite"
