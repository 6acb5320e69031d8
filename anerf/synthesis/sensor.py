"""From radiance to what the camera saves: blur, exposure, noise and 8 linear bits."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import gaussian_filter

from anerf.errors import require
from anerf.synthesis.recipe import Sensor

Radiance = Float[np.ndarray, "height width"]

_GRAIN = 1.0  # Of speckle: a Gaussian's standard deviation, in pixels.


def speckled(radiance: Radiance, sensor: Sensor, random: np.random.Generator) -> Radiance:
    """Times a log-normal grain of mean 1."""
    if not sensor.speckle:
        return radiance
    grain = gaussian_filter(random.standard_normal(radiance.shape, np.float32), _GRAIN)
    variance = np.log1p(sensor.speckle**2)
    return radiance * np.exp(np.sqrt(variance) * grain / grain.std() - variance / 2)


def blurred(radiance: Radiance, sensor: Sensor) -> Radiance:
    return gaussian_filter(radiance, sensor.blur)


def automatic_gain(on_images: Iterable[Radiance], sensor: Sensor) -> float:
    """One gain for the capture. Percentile and median let highlights clip rather than darken the rest."""
    peaks = [np.percentile(image[image > 0], 99.5) for image in on_images if image.any()]
    require(peaks, "no view shows any light: check shape.size, rig.distance and ambient")
    return sensor.exposure / float(np.median(peaks))


def recorded(
    exposed: Radiance, sensor: Sensor, random: np.random.Generator
) -> UInt8[np.ndarray, "height width"]:
    """`exposed` is 1 at full scale."""
    deviation = np.sqrt(sensor.shot_noise**2 * exposed + sensor.read_noise**2)
    noisy = exposed + deviation * random.standard_normal(exposed.shape, np.float32)
    return np.rint(255 * noisy.clip(0, 1)).astype(np.uint8)
