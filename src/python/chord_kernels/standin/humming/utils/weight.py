from typing import Any, NoReturn

from humming._refusal import refuse


def quantize_weight(*arguments: Any, **keywords: Any) -> NoReturn:
    refuse("quantisation at load time")
