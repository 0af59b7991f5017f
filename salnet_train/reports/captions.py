"""The captions of plots and formatted tables, which state how the accuracies were measured."""

from collections.abc import Collection

from salnet_train.config.changes import CHANGE_SEPARATOR
from salnet_train.config.columns import NOT_RECORDED
from salnet_train.reports.grouping import group_rows, list_distinct_values
from salnet_train.reports.rows import Row, list_default_columns

# The caption states each of these settings if it has the same value in all rows.
SHARED_SETTING_COLUMNS = "method", "backbone", "detector", "size", "source_size"
LEARNED_DETECTORS = "mnl", "rfcn"

_GREEK_HEADINGS = {"alpha": "α", "beta": "β", "tau": "τ"}
_SPLIT_NAMES = {"val": "validation"}


def format_heading(column: str) -> str:
    """Return the heading of `column` in a table or on an axis, such as "Train shot" or "α"."""
    return _GREEK_HEADINGS.get(column, column.replace("_", " ").capitalize())


def describe_evaluation(rows: list[Row], shown_columns: Collection[str] = ()) -> str:
    """Return sentences that describe the data, episodes, protocol and settings of `rows`.

    Args:
        rows: The rows of a result table.
        shown_columns: The columns whose values the table or plot shows. A change of one of these
            settings is not repeated in the caption.
    """

    def join_values(column: str, conjunction: str = "or") -> str:
        """Return the distinct values of `column`, separated by `conjunction`."""
        return f" {conjunction} ".join(list_distinct_values(rows, column))

    splits = " or ".join(
        _SPLIT_NAMES.get(split, split) for split in list_distinct_values(rows, "split")
    )
    query_noun = "query" if join_values("queries") == "1" else "queries"
    sentences = [
        f"Accuracy (%) on the {splits} classes of {join_values('dataset', 'and')} under the "
        f"{join_values('protocol')} protocol, in {join_values('episodes')} episodes with "
        f"{join_values('way')} classes and {join_values('queries')} {query_noun} per class.",
        "The 95% confidence intervals are over episodes, and exclude the variation between "
        "training runs.",
    ]
    if join_values("trainings") != "1":
        sentences.append(f"Each accuracy is the mean of {join_values('trainings')} training runs.")
    sentences += _describe_image_variants(rows)
    sentences.append(f"Settings: {', '.join(list_settings(rows, shown_columns))}.")
    return " ".join(sentences + _describe_external_data(rows))


def list_settings(rows: list[Row], shown_columns: Collection[str] = ()) -> list[str]:
    """Describe the settings that all `rows` share, and each change of a built-in recipe or method.

    The changes of the settings in `shown_columns` are omitted.
    """
    phrases = []
    rows_by_recipe = group_rows([row for row in rows if row["recipe"]], ["recipe"])
    for recipe, recipe_rows in rows_by_recipe.items():
        changes = _describe_changes(recipe_rows, "recipe_changes", shown_columns)
        if changes or len(rows_by_recipe) == 1:
            phrases.append(f"recipe {recipe} {changes}".rstrip())
    # A training setting is stated only if it differs from the evaluation's, as in a transfer.
    training_columns = [
        f"train_{column}"
        for column in ("dataset", "part", "way", "shot", "detector", "size", "framing")
        if any(row[f"train_{column}"] != row[column] for row in rows)
    ]
    variant_columns = [
        column
        for column in ("framing", "query_backgrounds", "object_detector")
        if column not in list_default_columns(rows)
    ]
    for column in (*SHARED_SETTING_COLUMNS, *variant_columns, "part", *training_columns):
        values = list_distinct_values(rows, column)
        if len(values) == 1:
            phrases.append(f"{column.replace('_', ' ')} {values[0]}")
    for method, method_rows in group_rows(rows, ["method"]).items():
        details = []
        alphas = {row["alpha"] for row in method_rows}
        if len(alphas) == 1 and 0 not in alphas:
            details.append(f"with α = {alphas.pop():g}")
        if changes := _describe_changes(method_rows, "method_changes", shown_columns):
            details.append(changes)
        if details:
            phrases.append(" ".join([method, *details]))
    if any(NOT_RECORDED in (row["recipe_changes"], row["method_changes"]) for row in rows):
        phrases.append("other changes not recorded")
    return phrases


def _describe_changes(rows: list[Row], changes_column: str, shown_columns: Collection[str]) -> str:
    """Return a phrase such as "modified (beta=0.5)" for the cells of `rows` in `changes_column`.

    The result is "" if the only recorded changes are of the settings in `shown_columns`.
    """
    changes_by_row = [row[changes_column].split(CHANGE_SEPARATOR) for row in rows]
    descriptions = []
    for change in dict.fromkeys(change for changes in changes_by_row for change in changes):
        if change not in ("", NOT_RECORDED) and change.partition("=")[0] not in shown_columns:
            is_shared = all(change in changes for changes in changes_by_row)
            descriptions.append(change if is_shared else f"{change} in some rows")
    return f"modified ({CHANGE_SEPARATOR.join(descriptions)})" if descriptions else ""


def _describe_image_variants(rows: list[Row]) -> list[str]:
    """Return sentences that explain the cropped photos and the composites of `rows`, if any."""
    sentences = []
    if any("object" in (row["framing"], row["train_framing"]) for row in rows):
        sentences.append(
            "With object framing, each photo is cropped around the object that a saliency "
            "detector finds."
        )
    if any(row["query_backgrounds"] == "shifted" for row in rows):
        sentences.append(
            "With shifted backgrounds, each query's object is pasted onto the background of "
            "another class."
        )
    return sentences


def _describe_external_data(rows: list[Row]) -> list[str]:
    """Return sentences on the detectors and encoders of `rows` that were trained on other data."""
    sentences = []
    used_detectors = {row[column] for row in rows for column in ("detector", "train_detector")}
    used_detectors.update(name for row in rows for name in row["object_detector"].split())
    if detectors := [name for name in LEARNED_DETECTORS if name in used_detectors]:
        sentences.append(
            f"The bundled saliency detector weights ({', '.join(detectors)}) were trained on "
            "ImageNet and DUTS."
        )
    for encoder in list_distinct_values(rows, "encoder"):
        data = "data that includes ImageNet" if "dinov2" in encoder else "external data"
        sentences.append(f"The frozen encoder {encoder} was pre-trained on {data}.")
    return sentences
