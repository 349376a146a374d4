"""Makes a component of the plugin.py in the working directory: python reeve_build.py SCRATCH

SCRATCH is an empty folder, and gets plugin.wasm.
"""

import dataclasses
import importlib
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import componentize_py

HOOKS = ["describe", "extend", "prepare", "observe", "reconcile", "authorize", "admit", "request", "order", "health"]


def find_hooks() -> list[str]:
    sys.path.insert(1, os.getcwd())
    try:
        plugin: Any = getattr(importlib.import_module("plugin"), "Plugin", None)
    except Exception as error:  # noqa: BLE001
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = traceback.format_list([frame for frame in frames if "importlib" not in frame.filename])
        sys.exit("".join(own + traceback.format_exception_only(error)).rstrip())
    if not dataclasses.is_dataclass(plugin) or not hasattr(plugin, "describe"):
        sys.exit("plugin.py: it needs a dataclass `Plugin` with a method `describe`")
    # A setting may have a hook's name, such as `request`, and its default is an attribute of the class too.
    return [hook for hook in HOOKS if callable(getattr(plugin, hook, None))]


def main() -> None:
    sdk, scratch, hooks = Path(__file__).parent, Path(sys.argv[1]), find_hooks()
    shutil.copytree(sdk / "wit", scratch / "wit/deps/reeve")
    world = " ".join(f"export reeve:plugin/{hook}@1.0.0;" for hook in hooks)
    (scratch / "wit/world.wit").write_text(
        f"package reeve:built; world built {{ import reeve:plugin/host@1.0.0; {world} }}"
    )
    imports = [f"import wit_world.exports.{hook}" for hook in hooks] + ["from reeve_glue import *"]
    (scratch / "reeve_entry.py").write_text("\n".join(imports))

    # It takes the packages that plugin.py imports from here.
    os.environ["VIRTUAL_ENV"] = sys.prefix
    paths = [argument for path in (scratch, sdk, ".") for argument in ("--python-path", str(path))]
    target = ["--quiet", "--wit-path", str(scratch / "wit"), "--world", "built"]
    sys.argv[1:] = [*target, "componentize", *paths, "--output", str(scratch / "plugin.wasm"), "reeve_entry"]
    componentize_py.script()


main()
