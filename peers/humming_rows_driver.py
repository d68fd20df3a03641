"""Runs Humming with one scale for each FP8 row, for `chord bench --compare humming_rows`."""

from humming_driver import Humming
from peer import serve


class HummingWithRowScales(Humming):
    fp8_group = 0


if __name__ == "__main__":
    serve(HummingWithRowScales)
