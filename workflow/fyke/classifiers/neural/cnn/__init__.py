"""The methods `cnn` and `cnn-raw`."""
