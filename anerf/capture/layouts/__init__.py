"""One reader a layout. Each has `recognises(folder)` and `read_capture(folder, config, needs_on)`.

Unless `needs_on`, a capture may lack its projector, which is then put at the camera, and its on images.
"""
