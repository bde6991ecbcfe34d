"""The runtimes that execute a net on tiles."""
