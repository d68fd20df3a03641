from typing import Any, NoReturn

from humming._refusal import refuse


def process_input(**arguments: Any) -> NoReturn:
    refuse(f"an activation other than SiLU(gate) * up: {arguments.get('activation_impl')}")
