"""The commands of docs/tutorial.md."""

import re
import shlex
import subprocess
from pathlib import Path

TUTORIAL_PATH = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_tutorial_commands_add_class_and_sort_photos(
    run_salnet, run_salprep, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    runner_by_program = {"salnet": run_salnet, "salprep": run_salprep}
    stdout = ""

    for script in re.findall(r"```sh\n(.*?)```", TUTORIAL_PATH.read_text(), re.DOTALL):
        program, *arguments = shlex.split(script)
        if program in runner_by_program:  # Running in this process avoids importing torch again.
            stdout += runner_by_program[program](*arguments)
        else:
            subprocess.run(["bash", "-ec", script], check=True)

    assert "Added the new class 'dotted_cyan', with 2 examples." in stdout
    assert int(re.search(r"Accuracy: [\d.]+% \((\d+) of 18\)", stdout)[1]) >= 14
    assert len(list(Path("sorted").glob("*/*.png"))) == 20
    assert len(list(Path("sorted/dotted_cyan").glob("*.png"))) > 2
