"""Makes `import humming` give chord's interface where the real Humming is absent.

chord_standin.pth imports this at every start of Python, so it loads nothing heavy. The finder comes after
all others, so a real Humming anywhere on the path wins.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class StandInFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "humming" or os.environ.get("CHORD_DISABLE", "0") not in ("", "0"):
            return None
        # Without chord's plugin to hide it, vLLM would choose the stand-in for layers that it cannot serve.
        if "vllm" in sys.modules and "chord" not in os.environ.get("VLLM_PLUGINS", "chord").split(","):
            return None
        if "sglang" in sys.modules:  # its Humming flags mean Humming
            return None
        return PathFinder.find_spec(
            name, [os.path.join(os.path.dirname(__file__), "chord_kernels", "standin")]
        )


sys.meta_path.append(StandInFinder)
