"""The syntax of Markdown and LaTeX tables."""

from html import escape

from markdown_it import MarkdownIt

from salnet_train.reports.markup import write_markup

SPECIAL_NAME = r"[a]_*b*_|50%&#${c}~^\<d>`e`"


def test_write_markup_writes_markdown_that_renders_special_characters_literally(
    create_row, tmp_path
):
    row = create_row(method=SPECIAL_NAME, dataset="my_birds")
    write_markup([row], tmp_path / "table.md")

    text = (tmp_path / "table.md").read_text("utf-8")
    html = MarkdownIt().enable("table").render(text)
    assert f">{escape(SPECIAL_NAME)}</td>" in html
    assert f"method {escape(SPECIAL_NAME)}," in html
    assert "my_birds" in text


def test_write_markup_writes_ascii_booktabs_table_with_escaped_cells_and_caption(
    create_row, tmp_path
):
    comparison = {"baseline": "other", "difference": -1.5, "difference_ci95": 0.25}
    write_markup([create_row(method=SPECIAL_NAME, alpha=30, **comparison)], tmp_path / "a 5%.tex")

    text = (tmp_path / "a 5%.tex").read_text("ascii")
    escaped_name = (
        r"{[}a]\_{*}b{*}\_\textbar{}50\%\&\#\$\{c\}\textasciitilde{}\^{}\textbackslash{}"
        r"\ensuremath{<}d\ensuremath{>}`e`"
    )
    assert rf"{escaped_name} with $\alpha$ = 30" in text
    assert " ".join(text[text.index(r"\label") :].split()) == (
        r"\label{tab:a-5-} \begin{tabular}{lrr} \toprule Method & 1-shot & Gain \\ \midrule "
        rf"{escaped_name} & 50.00 $\pm$ 1.00 & $-$1.50 $\pm$ 0.25 \\ "
        r"\bottomrule \end{tabular} \end{table*}"
    )


def test_write_markup_with_continued_table_gives_each_float_its_own_label(create_row, tmp_path):
    write_markup([create_row(shot=shot) for shot in range(1, 8)], tmp_path / "shots.tex")
    lines = (tmp_path / "shots.tex").read_text().splitlines()
    assert [line for line in lines if "label" in line] == [
        r"\label{tab:shots}",
        r"\label{tab:shots:2}",
    ]
