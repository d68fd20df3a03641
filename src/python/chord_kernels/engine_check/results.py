"""Turns the engines' raw numbers into the report."""

import itertools
import math
import statistics
from typing import Any

Logprobs = dict[str, list[list[tuple[int, float]]]]

# A backend agrees if it is this much closer to the reference than a model without experts is.
_MOST_OF_CONTROL = 0.25
# A median passes over a minority of wrong tokens, and a trained model's control is large.
_MOST_CHANGE_OF_PERPLEXITY, _STANDARD_ERRORS = 0.01, 3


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


def perplexity(logprobs: Logprobs) -> float | None:
    mean = statistics.fmean(logprob for sequence in logprobs["prefill"] for _, logprob in sequence)
    return math.exp(-mean) if -mean < 700 else None


def judged(of_ranks: list[Logprobs], reference: Logprobs, control: float) -> dict[str, Any]:
    """A backend is as far from the reference as its farthest rank."""
    distances = [distance(logprobs, reference) for logprobs in of_ranks]
    found = {phase: max((d[phase] for d in distances), key=_or_infinity) for phase in reference}
    wanted = _or_infinity(perplexity(reference))
    worst = max(map(perplexity, of_ranks), key=lambda value: abs(_or_infinity(value) - wanted))
    is_as_good = all(_is_as_likely(logprobs, reference) for logprobs in of_ranks)
    return {
        "logprob": found,
        "perplexity": worst,
        "agrees": control > 0 and agrees(found, control) and is_as_good,
    }


def _is_as_likely(ours: Logprobs, theirs: Logprobs) -> bool:
    """A last bit can change a token's experts, which moves its logprob far, but in either direction."""
    pairs = zip(itertools.chain(*ours["prefill"]), itertools.chain(*theirs["prefill"]), strict=True)
    changes = [logprob - other for (_, logprob), (_, other) in pairs]
    if not all(map(math.isfinite, changes)):
        return False
    noise = _STANDARD_ERRORS * statistics.pstdev(changes) / math.sqrt(len(changes))
    return abs(statistics.fmean(changes)) <= _MOST_CHANGE_OF_PERPLEXITY + noise


def _or_infinity(value: float | None) -> float:
    return math.inf if value is None else value


def summary(rounds: list[list[float]]) -> dict[str, float]:
    """The median of the rounds' medians, and their range."""
    medians = [statistics.median(times) for times in rounds]
    return {"us": statistics.median(medians), "min_us": min(medians), "max_us": max(medians)}


def control_of(report: dict[str, Any]) -> str:
    return "without its adapters" if report.get("adapters") else "with its experts zeroed"


def table(report: dict[str, Any]) -> str:
    backends = report["backends"]
    reference = next(iter(backends))
    subject = report.get("model") or f"{report['share']} in {report['weights'].upper()}"
    sharding = "".join(f", {name.upper()}{report[name]}" for name in ("tp", "dp") if report[name] > 1)
    lines = [
        f"{subject}{sharding}{' + EP' * report['ep']} on the {report['gpu']}, "
        f"vLLM {report['vllm']}, chord {report['chord']}",
        f"Median logprob difference from {reference} ({report['control']:.3f} {control_of(report)}), "
        f"and perplexity over {report['tokens']} tokens:",
    ]
    for name, backend in backends.items():
        found = ", ".join(f"{phase} {_or_infinity(value):.3f}" for phase, value in backend["logprob"].items())
        verdict = "agrees" if backend["agrees"] else "DISAGREES" if report["control"] else "UNKNOWN"
        lines.append(
            f"  {name:8} {verdict:9} {found}, perplexity {_or_infinity(backend['perplexity']):.4f}"
            f"  ({', '.join(backend['experts'])})"
        )
    if ours := backends.get("chord"):
        lines.append(f"chord took {ours['taken']} of {ours['moe_layers']} MoE layers.")
    if report["shared_gpu"]:
        return "\n".join([*lines, "The ranks shared one GPU, so nothing was timed."])
    unit, title = ("pass", "A forward pass's") if "model" in report else ("layer", "A layer's")
    lines.append(f"{title} GPU time in us (range of the rounds), and over {reference}'s:")
    for case, base in backends[reference][unit].items():
        for name, backend in backends.items():
            time = backend[unit][case]
            spread = f"({time['min_us']:.1f} to {time['max_us']:.1f})"
            lines.append(f"  {case:13} {name:8} {time['us']:8.1f} {spread:22} {time['us'] / base['us']:.3f}")
    return "\n".join(lines)
