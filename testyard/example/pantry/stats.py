"""Latency figures."""


def percentile(samples: list[float], percent: float) -> float:
    ordered = sorted(samples)
    return ordered[int(len(ordered) * percent / 100)]


def summary(samples: list[float]) -> dict[str, float]:
    return {"median": percentile(samples, 50), "worst": percentile(samples, 100)}
