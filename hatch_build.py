"""Put the starter project and the pins in the wheel."""

import runpy
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Shipped(BuildHookInterface):
    def initialize(self, version, build_data):
        if version != "editable":
            names = runpy.run_path(str(Path(self.root, "src/weirline/shipped.py")))["IN_WHEEL"]
            build_data["force_include"] |= {name: f"weirline/_shipped/{name}" for name in names}
