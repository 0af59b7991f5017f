"""The commands that report on saliency maps: `score`, `sheet` and `coverage`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salprep.cli.parameters import Overwrite, SkipBadImages
from salprep.io.overwrite import protect_outputs

MaskStores = Annotated[
    list[Path],
    Argument(metavar="STORES", help="The stores that `salprep crop` or `salprep dilate` wrote."),
]


def score_maps(
    map_directory: Annotated[
        Path, Argument(metavar="MAPS", help="The directory of saliency maps.")
    ],
    mask_directory: Annotated[
        Path,
        Argument(
            metavar="MASKS",
            help="The directory of ground-truth masks. Each mask has the same name as its map.",
        ),
    ],
    skip_bad_images: SkipBadImages = False,
) -> None:
    """Score saliency maps against ground-truth masks.

    The maximum and mean F-measure, the S-measure and the mean absolute error are printed as JSON.
    `max_f` and `mean_f` use the F-measure of the mean precision and the mean recall.
    `max_f_per_image` and `mean_f_per_image` average each image's F-measure, as PySODMetrics does.
    """
    from salprep.reports.map_scores import score_directories

    scores = score_directories(map_directory, mask_directory, skip_bad_images)
    rounded_scores = {
        name: round(value, 4) if isinstance(value, float) else value
        for name, value in scores.items()
    }
    print(json.dumps(rounded_scores))


def plot_contact_sheet(
    store_paths: MaskStores,
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The .png file to write.")
    ],
    overwrite: Overwrite = False,
) -> None:
    """Plot example images with their masks and crops."""
    from salprep.reports.sheet import plot_sheet

    with protect_outputs("salprep sheet", [output_path], store_paths, overwrite):
        plot_sheet(store_paths, output_path)


def write_coverage_table(
    store_paths: MaskStores,
    output_path: Annotated[Path, Option("--out", dir_okay=False, help="The CSV file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Tabulate the mask coverage of each store.

    The table gives the fraction of the image area that the masks cover, and how many of the
    foreground and background crops are empty.
    """
    from salprep.io.csv_writer import write_csv
    from salprep.io.suffixes import check_suffix
    from salprep.reports.coverage import compute_coverage

    check_suffix(output_path, ".csv")
    with protect_outputs("salprep coverage", [output_path], store_paths, overwrite):
        write_csv(output_path, [compute_coverage(store_path) for store_path in store_paths])
