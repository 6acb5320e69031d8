"""From images to a solved rig, a first shape and a list of findings. It sees no truth."""
