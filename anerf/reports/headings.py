"""What a paper calls a study's labels and figures."""

import re

_NAMES = {
    "surface_mm": "Surface error",
    "psnr_off": "PSNR off",
    "psnr_on": "PSNR on",
    "train_psnr_off": "Train PSNR off",
    "train_psnr_on": "Train PSNR on",
    "wall_seconds": "Time",
}
_SHARES = {"p": "Within", "recall": "Recall", "fscore": "F-score"}
_UNITS = {"mm": "mm", "m": "m", "deg": "degrees", "seconds": "s"}


def name_and_unit(key: str) -> tuple[str, str]:
    """A key's last word may be its unit. Dotted keys are overrides, and stay as they were typed."""
    if share := re.fullmatch(r"(p|recall|fscore)_([\d.]+)mm", key):
        return f"{_SHARES[share[1]]} {share[2]} mm", "%"
    if "." in key:
        return key, ""
    stem, _, last = key.rpartition("_")
    stem, unit = (stem, _UNITS[last]) if stem and last in _UNITS else (key, "dB" * ("psnr" in key))
    return _NAMES.get(key, stem[:1].upper() + stem[1:].replace("_", " ")), unit


def heading(key: str) -> str:
    name, unit = name_and_unit(key)
    return f"{name} ({unit})" if unit else name


def is_lower_better(figure: str) -> bool:
    return name_and_unit(figure)[1] not in ("%", "dB")
