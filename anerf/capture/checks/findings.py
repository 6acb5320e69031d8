"""What a check has to say."""

from collections.abc import Sequence

from anerf.capture.config import Check
from anerf.findings import Finding


def about(check: Check, views: Sequence[str], message: str) -> list[Finding]:
    """One fault for all of `views`, if there are any."""
    return [Finding(check, views, message)] if views else []
