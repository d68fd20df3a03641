"""Turns the engines' raw numbers into the report."""

import statistics
from typing import Any

Logprobs = dict[str, list[list[tuple[int, float]]]]

# A backend agrees if it is this much closer to the reference than a model without experts is.
_MOST_OF_CONTROL = 0.25


def distance(ours: Logprobs, theirs: Logprobs) -> dict[str, float | None]:
    """The median difference in logprob, up to the first token at which two sequences part."""
    result = {}
    for phase, sequences in ours.items():
        differences = []
        for one, other in zip(sequences, theirs[phase], strict=True):
            for (token, logprob), (other_token, other_logprob) in zip(one, other, strict=True):
                if token != other_token:
                    break
                differences.append(abs(logprob - other_logprob))
        is_sound = differences and all(difference < float("inf") for difference in differences)
        result[phase] = statistics.median(differences) if is_sound else None
    return result


def agrees(found: dict[str, float | None], control: float) -> bool:
    return all(value is not None and value <= _MOST_OF_CONTROL * control for value in found.values())


def summary(rounds: list[list[float]]) -> dict[str, float]:
    """The median of the rounds' medians, and their range."""
    medians = [statistics.median(times) for times in rounds]
    return {"us": statistics.median(medians), "min_us": min(medians), "max_us": max(medians)}


def table(report: dict[str, Any]) -> str:
    backends = report["backends"]
    reference = next(iter(backends))
    lines = [
        f"{report['share']} in {report['weights'].upper()} on the {report['gpu']}, "
        f"vLLM {report['vllm']}, chord {report['chord']}",
        f"Median logprob difference from {reference} ({report['control']:.3f} with its experts zeroed):",
    ]
    for name, backend in backends.items():
        found = ", ".join(
            f"{phase} {value:.3f}" for phase, value in backend["logprob"].items() if value is not None
        )
        verdict = "agrees" if backend["agrees"] else "DISAGREES" if report["control"] else "UNKNOWN"
        lines.append(f"  {name:8} {verdict:9} {found}  ({', '.join(backend['experts'])})")
    lines.append(f"A layer's GPU time in us (range of the rounds), and over {reference}'s:")
    for case, base in backends[reference]["layer"].items():
        for name, backend in backends.items():
            time = backend["layer"][case]
            spread = f"({time['min_us']:.1f} to {time['max_us']:.1f})"
            lines.append(f"  {case:13} {name:8} {time['us']:8.1f} {spread:22} {time['us'] / base['us']:.3f}")
    return "\n".join(lines)
