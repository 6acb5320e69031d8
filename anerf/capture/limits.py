"""The largest capture that is read. Each limit is applied from headers, before any image is decoded."""

MAX_VIEWS = 5000
MAX_EMITTERS = 8
MAX_MARKER_SIZE = 2  # Metres.
MAX_IMAGE_PIXELS = 120_000_000
MAX_IMAGE_SIDE = 32_000  # OpenCV resamples nothing larger.
MAX_LOADED_PIXELS = 1_000_000_000  # Of all views after downscaling, at 13 bytes each.
MAX_SEARCHED_PIXELS = 4_000_000_000  # Of all imagers, where poses come from markers, at 1 byte each.
