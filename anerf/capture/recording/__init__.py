"""A RealSense recording as a capture: play it, choose its best frames, and keep those."""
