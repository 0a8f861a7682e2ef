"""Run notebooks and store their outputs, small and free of anything that differs between runs.

python scripts/run_notebooks.py [NOTEBOOK ...]
"""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

FOLDER = Path(__file__).parents[1] / "notebooks"


def execute(notebook: nbformat.NotebookNode) -> None:
    """Run every cell in an empty folder, and drop the progress bars that have cleared."""
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True).execute(
            cwd=folder
        )
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if out.get("data") != {"text/plain": ""}]


def with_palette(png: str) -> str:
    """A figure in 256 colours, which takes a third of the space."""
    image, packed = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(packed, "png", optimize=True)
    return base64.b64encode(packed.getvalue()).decode()


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    execute(notebook)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(FOLDER.glob("*.ipynb")):
        refresh(Path(name))
