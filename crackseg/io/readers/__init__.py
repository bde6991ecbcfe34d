"""The image decoders, and the selection of one by file content."""
