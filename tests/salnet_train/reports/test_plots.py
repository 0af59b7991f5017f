"""The data and the text of a table's plot, and the files that it is saved as."""

import pytest
from PIL import Image

from salnet_train.reports.plots import create_figure, plot_table


def get_points(line):
    """Return the nearest tick label and the y value of each point of `line`."""
    labels = [label.get_text() for label in line.axes.get_xticklabels()]
    return [(labels[round(x)], y) for x, y in line.get_xydata()]


def get_series_lines(axes):
    """Return the line through the points of each series in `axes`, by the series' label."""
    return {container.get_label(): container.lines[0] for container in axes.containers}


def get_series_points(axes):
    return {label: get_points(line) for label, line in get_series_lines(axes).items()}


def get_hollow_lines(axes):
    return [line for line in axes.lines if line.get_markerfacecolor() == "none"]


@pytest.fixture
def rows(create_row):
    """The results of two methods, with 1 and 5 shots."""
    return [
        create_row(method="sosn", detector="none", shot=1, accuracy=50.0, ci95=0.5),
        create_row(method="inter", shot=1, accuracy=55.0, ci95=1.0),
        create_row(method="sosn", detector="none", shot=5, accuracy=65.0, ci95=1.5),
        create_row(method="inter", shot=5, accuracy=70.0, ci95=2.0),
    ]


def test_create_figure_with_shot_axis_plots_one_series_for_each_method(rows):
    figure = create_figure(rows, "shot")

    (axes,) = figure.axes
    assert get_series_points(axes) == {
        "sosn": [("1", 50), ("5", 65)],
        "inter": [("1", 55), ("5", 70)],
    }
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["sosn", "inter"]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Shot", "Accuracy (%)")


def test_create_figure_plots_confidence_intervals_as_error_bars(rows):
    (axes,) = create_figure(rows, "shot").axes

    intervals = [
        segment[:, 1].tolist() for bars in axes.collections for segment in bars.get_segments()
    ]
    assert intervals == [[49.5, 50.5], [63.5, 66.5], [54, 56], [68, 72]]


def test_create_figure_with_method_axis_has_one_panel_for_each_task_and_no_legend(rows):
    figure = create_figure(rows, "method")

    points_by_title = {
        axes.get_title(): list(get_series_points(axes).values()) for axes in figure.axes
    }
    assert points_by_title == {
        "toy test 5-way 1-shot": [[("sosn", 50), ("inter", 55)]],
        "toy test 5-way 5-shot": [[("sosn", 65), ("inter", 70)]],
    }
    assert not figure.legends


@pytest.mark.parametrize(("x_column", "expected_style"), [("shot", "-"), ("method", "None")])
def test_create_figure_joins_points_only_on_numeric_axis(rows, x_column, expected_style):
    lines = get_series_lines(create_figure(rows, x_column).axes[0]).values()
    assert {line.get_linestyle() for line in lines} == {expected_style}


@pytest.mark.parametrize("x_column", ["shot", "method"])
def test_create_figure_with_two_x_values_keeps_points_away_from_edges(rows, x_column):
    assert create_figure(rows, x_column).axes[0].get_xlim() == (-0.5, 1.5)


def test_create_figure_with_categorical_axis_offsets_series_from_each_other(create_row):
    rows = [create_row(backbone=backbone) for backbone in ("conv4", "resnet12")]
    lines = get_series_lines(create_figure(rows, "method").axes[0])
    x_positions = {label: line.get_xdata()[0] for label, line in lines.items()}
    assert x_positions == {"conv4": -0.125, "resnet12": 0.125}


def test_create_figure_with_uneven_sweep_spaces_points_evenly(create_row):
    rows = [create_row(beta=beta) for beta in (0.0, 0.005, 0.5)]
    (line,) = get_series_lines(create_figure(rows, "beta").axes[0]).values()
    assert line.get_xydata()[:, 0].tolist() == [0, 1, 2]


def test_create_figure_with_rows_that_differ_only_in_alpha_plots_separate_series(create_row):
    rows = [create_row(alpha=1.0, accuracy=50.0), create_row(alpha=30.0, accuracy=55.0)]
    (axes,) = create_figure(rows, "shot").axes
    assert get_series_points(axes) == {"alpha 1.0": [("1", 50)], "alpha 30.0": [("1", 55)]}


def test_create_figure_with_more_series_than_colors_gives_each_a_distinct_style(create_row):
    rows = [create_row(method=f"method{index}") for index in range(12)]
    lines = get_series_lines(create_figure(rows, "shot").axes[0]).values()
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == 12


def test_create_figure_with_paper_result_adds_hollow_marker_in_color_of_its_series(rows):
    rows[1]["paper"], rows[3]["paper"] = "57.45", ""

    figure = create_figure(rows, "shot")

    (axes,) = figure.axes
    (paper_line,) = get_hollow_lines(axes)
    assert get_points(paper_line) == [("1", 57.45)]
    assert paper_line.get_color() == get_series_lines(axes)["inter"].get_color()
    assert figure.legends[0].get_texts()[-1].get_text() == "published"


def test_create_figure_without_paper_results_has_no_hollow_markers(rows):
    assert not get_hollow_lines(create_figure(rows, "shot").axes[0])


def test_create_figure_legend_includes_series_missing_from_first_panel(create_row):
    rows = [create_row(method="sosn", way=5), create_row(method="inter", way=10)]

    figure = create_figure(rows, "shot")

    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["sosn", "inter"]


def test_create_figure_with_unsorted_numeric_axis_sorts_axis_and_lines(create_row):
    shots_by_method = {"sosn": [10, 1], "inter": [5, 10]}
    rows = [
        create_row(method=method, shot=shot)
        for method, shots in shots_by_method.items()
        for shot in shots
    ]
    lines = get_series_lines(create_figure(rows, "shot").axes[0])
    x_positions = {label: line.get_xydata()[:, 0].tolist() for label, line in lines.items()}
    assert x_positions == {"sosn": [0, 2], "inter": [1, 2]}


def test_create_figure_with_rows_that_differ_only_in_recipe_changes_plots_separate_series(
    create_row,
):
    rows = [create_row(), create_row(recipe_changes="episodic.steps=10")]
    (legend,) = create_figure(rows, "shot").legends
    assert [text.get_text() for text in legend.get_texts()] == ["default", "episodic.steps=10"]


@pytest.mark.parametrize(
    ("file_name", "signature"),
    [("plot.png", b"\x89PNG"), ("plot.pdf", b"%PDF"), ("plot.svg", b"<svg")],
)
def test_plot_table_selects_file_format_by_suffix(rows, tmp_path, file_name, signature):
    plot_table(rows, "shot", tmp_path / file_name)

    assert [path.name for path in tmp_path.iterdir()] == [file_name]
    assert signature in (tmp_path / file_name).read_bytes()[:300]


def test_plot_table_writes_reproducible_vector_pdf_with_truetype_fonts(rows, tmp_path):
    plot_table(rows, "shot", tmp_path / "plot.pdf")
    content = (tmp_path / "plot.pdf").read_bytes()
    assert b"/CIDFontType2" in content
    assert b"/Subject (Accuracy" in content
    for marker in b"/Type3", b"/Subtype /Image", b"/CreationDate":
        assert marker not in content


def test_plot_table_with_learned_detector_mentions_its_training_data(create_row, tmp_path):
    plot_table([create_row(detector="mnl")], "shot", tmp_path / "plot.svg")
    assert "DUTS" in (tmp_path / "plot.svg").read_text("utf-8")


def test_plot_table_with_dollar_signs_in_name_does_not_parse_formula(create_row, tmp_path):
    plot_table([create_row(dataset=r"$\invalid$")], "shot", tmp_path / "plot.svg")
    assert r"$\invalid$ test 5-way" in (tmp_path / "plot.svg").read_text("utf-8")


def test_table_command_with_plot_option_writes_plot(run_salnet, write_evaluation, tmp_path):
    output_options = f"--out={tmp_path / 'table.csv'}", f"--plot={tmp_path / 'plot.png'}"
    run_salnet("table", write_evaluation("run"), *output_options)

    with Image.open(tmp_path / "plot.png") as plot:
        assert plot.format == "PNG"
