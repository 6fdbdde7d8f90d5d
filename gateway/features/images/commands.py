import base64
from pathlib import Path
from typing import Annotated

from gateway.core.declarations import AdminClient, Argument, declare_command
from gateway.core.file_export import save_file

ImageId = Annotated[str | None, Argument("default: the latest")]
OutputPath = Annotated[str | None, Argument("a file or a folder (default: here)", "--out", "PATH")]


@declare_command("pictures save", "write one to a file", position=1, has_json=False)
def save_image(client: AdminClient, /, id: ImageId = None, *, output_path: OutputPath = None) -> None:
    image, path = client.call_operation("read_image", id=id), Path(output_path or ".")
    name = Path(image["name"]).name  # this may run as root, so the daemon must not control the directory
    save_file(path / name if path.is_dir() else path, base64.b64decode(image["data"]))
