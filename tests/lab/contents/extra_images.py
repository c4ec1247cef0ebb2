"""Images that few tests need. `Cluster.image` builds one on first use, and gives it to the running lab."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tests.lab import cache
from tests.lab.contents import images, layers
from tests.lab.contents.images import Image
from tests.lab.machine.node import Node


@dataclass(frozen=True)
class Recipe:
    """An image's content, in layers: Busybox and Ray's user, conda-forge packages, Python packages, and files."""

    name: str
    # What stands in for it on a cluster that is not the lab.
    public: Image | None = None
    conda: tuple[str, ...] = layers.PYTHON_PACKAGES
    # Hash-locked requirements, for the Python in `conda`.
    lock: Path | None = None
    # A path in the image, to the file or folder that is copied there.
    files: Mapping[str, Path] = field(default_factory=dict)
    # Its user and variables. As in Ray's own images, only Ray's group can reach the Python on the default PATH.
    config: Mapping[str, object] = field(default_factory=images.AS_RAY.copy)

    def load(self, node: Node) -> Image:
        """The tag is a digest of the inputs, so a lab that keeps running never has a stale image."""
        image = Image(f"lab.local/{self.name}", self._digest())
        if str(image) not in node.ctr("images", "list", "--quiet").split():
            node.ctr("images", "import", self.archive(image))
        return image

    def archive(self, image: Image) -> Path:
        def build(target: Path) -> None:
            with tempfile.TemporaryDirectory(dir=target) as scratch:
                content = Path(scratch, "content")
                content.mkdir()
                stack = [images.add_layer(content, tree) for tree in self._trees(Path(scratch))]
                manifest = [images.add_image(content, [image], [*stack, images.add_home(content)], self.config)]
                images.write_archive(content, manifest, target / "image.tar")

        return cache.folder(f"lab/image-{self.name}", image.tag, build) / "image.tar"

    def _trees(self, scratch: Path) -> list[Path]:
        system, added = scratch / "system", scratch / "added"
        layers.system(system)
        added.mkdir()
        if self.lock:
            layers.packages(self.lock, added, self.conda)
        for name, source in self.files.items():
            target = added / name.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target)
            else:
                shutil.copy(source, target)
        return [system, layers.programs(self.conda), added]

    def _digest(self) -> str:
        inputs: list[str | Path] = [Path(images.__file__), Path(layers.__file__), *self.conda, self.lock or ""]
        inputs.append(json.dumps(self.config))
        for name, source in self.files.items():
            for file in sorted(filter(Path.is_file, [source, *source.rglob("*")])):
                inputs += [f"{name}/{file.relative_to(source)}", file]
        return cache.digest(*inputs)


def _ray(series: str, python: str, public_tag: str | None, suffix: str = "") -> Recipe:
    public = Image("rayproject/ray", public_tag) if public_tag else None
    lock = Path(__file__).with_name(f"ray-{series}.txt")
    return Recipe(f"ray-{series}{suffix}", public, (f"python=={python}",), lock)


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("redis", Image("redis", "8.8.0"), ("redis-server==8.8.0",)),
        Recipe("tune", images.PUBLIC.ray, lock=Path(__file__).with_name("tune.txt")),
        _ray("2.9", "3.8.18", "2.9.3"),
        _ray("2.40", "3.9.20", "2.40.0"),
        _ray("2.40", "3.10.15", "2.40.0-py310", "-other-python"),
        _ray("2.56", "3.12.11", None),
        _ray("2.40", "3.9.19", None, "-other-patch"),
    )
}
