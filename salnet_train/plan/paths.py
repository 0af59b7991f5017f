"""The path of every file under results/.

Each constant is a template. The rules use it as a Snakemake pattern, whose fields are wildcards,
and the plan fills in those fields with `str.format`.

`variant_directory` has up to three parts, in this order: "/size<N>" for an image size other than
the dataset's configured size, CROPPED_DIRECTORY for photos that are cropped around their objects,
and SHIFTED_DIRECTORY for composites.
"""

from salnet_train.runs.files import RECORD_FILE, WEIGHTS_FILE

RESULTS_DIRECTORY = "results"
LOGS_DIRECTORY = RESULTS_DIRECTORY + "/logs"
RUNS_DIRECTORY = RESULTS_DIRECTORY + "/runs"
TABLES_DIRECTORY = RESULTS_DIRECTORY + "/tables"
DEMO_DIRECTORY = RESULTS_DIRECTORY + "/demo/drawn"
DATASET_DIRECTORY = RESULTS_DIRECTORY + "/{dataset}"

DETECTOR_WEIGHTS = RESULTS_DIRECTORY + "/detectors/{training}.safetensors"

CROPPED_DIRECTORY = "/cropped"
SHIFTED_DIRECTORY = "/shifted"
_STORES_DIRECTORY = DATASET_DIRECTORY + "{variant_directory}"
IMAGE_STORE = _STORES_DIRECTORY + "/images.h5"
COMPOSITE_STORE = _STORES_DIRECTORY + SHIFTED_DIRECTORY + "/images.h5"
SHARD_STORE = _STORES_DIRECTORY + "/shards/{detector}_{shard}of{shards}.h5"
SALIENCY_STORE = _STORES_DIRECTORY + "/saliency/{detector}.h5"
DILATED_STORE = _STORES_DIRECTORY + "/dilated/{detector}_{radius}.h5"

RUN_DIRECTORY = RUNS_DIRECTORY + "/{run}"
RUN_WEIGHTS = RUN_DIRECTORY + "/" + WEIGHTS_FILE
RUN_RECORD = RUN_DIRECTORY + "/" + RECORD_FILE
EVALUATION_RECORD = RUN_DIRECTORY + "/{evaluation}.json"

EXPERIMENT_TABLE = DATASET_DIRECTORY + "_{experiment}.csv"
EXPERIMENT_PLOT = DATASET_DIRECTORY + "_{experiment}.png"
COMPARISON_TABLE = DATASET_DIRECTORY + "_{detector}_vs_{other_detector}.csv"
COMPARISON_PLOT = DATASET_DIRECTORY + "_{detector}_vs_{other_detector}.png"
# These files are derived from the CSV file of the same name. `suffix` is one of PAPER_SUFFIXES.
EXPERIMENT_PAPER_FILE = DATASET_DIRECTORY + "_{experiment}.{suffix}"
COMPARISON_PAPER_FILE = DATASET_DIRECTORY + "_{detector}_vs_{other_detector}.{suffix}"
PAPER_SUFFIXES = ("md", "tex", "pdf")
MASK_SHEET = DATASET_DIRECTORY + "/sheet.png"
MASK_COVERAGE = DATASET_DIRECTORY + "/coverage.csv"
COMPOSITE_SHEET = DATASET_DIRECTORY + "/composites.png"
PAIR_SHEET = DATASET_DIRECTORY + "/pairs.png"
BACKGROUND_SHEET = DATASET_DIRECTORY + "/backgrounds.png"

# The stem of a job's log file and benchmark file, by rule name.
_LOG_STEMS = {
    "demo": "demo/demo",
    "train_detector": "detectors/{training}",
    "ingest": "{dataset}{variant_directory}/ingest",
    "detect": "{dataset}{variant_directory}/detect_{detector}_{shard}of{shards}",
    "crop": "{dataset}{variant_directory}/crop_{detector}",
    "dilate": "{dataset}{variant_directory}/dilate_{detector}_{radius}",
    "composite": "{dataset}{variant_directory}/composite",
    "pretrain": "runs/{run}",
    "train": "runs/{run}",
    "evaluate": "runs/{run}/{evaluation}",
    "experiment": "{dataset}/{experiment}",
    "two_detectors": "{dataset}/{detector}_vs_{other_detector}",
    "format_experiment": "{dataset}/{experiment}_{suffix}",
    "format_two_detectors": "{dataset}/{detector}_vs_{other_detector}_{suffix}",
    "sheet": "{dataset}/sheet",
    "composite_sheet": "{dataset}/composite_sheet",
    "pairs": "{dataset}/pairs",
    "coverage": "{dataset}/coverage",
    "backgrounds": "{dataset}/backgrounds",
}
LOGS = {rule: f"{LOGS_DIRECTORY}/{stem}.log" for rule, stem in _LOG_STEMS.items()}
BENCHMARKS = {rule: f"{LOGS_DIRECTORY}/{stem}.tsv" for rule, stem in _LOG_STEMS.items()}

# The `variant_directory` of stores that are ingested, and of those that may also be composites.
INGESTED_VARIANT_REGEX = rf"(?:/size\d+)?(?:{CROPPED_DIRECTORY})?"
VARIANT_REGEX = rf"{INGESTED_VARIANT_REGEX}(?:{SHIFTED_DIRECTORY})?"
