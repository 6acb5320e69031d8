"""A RealSense recording or a ROS bag as a capture: play it, choose its best frames, and keep those."""
