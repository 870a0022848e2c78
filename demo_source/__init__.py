"""The scripts that made the images and the checkpoint in crackqa/demo."""
