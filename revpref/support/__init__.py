"""What every package leans on: errors, arrays, labels, options, limits, files and progress."""
