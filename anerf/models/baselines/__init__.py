"""The methods to compare with: NeuS, and stereo matching."""
