"""One reader a layout. Each has `recognises(folder)` and `read_capture(folder, config)`."""
