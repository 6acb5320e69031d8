"""`model=stereo`: what a depth camera itself offers. Its two imagers are matched, and the depths fused."""
