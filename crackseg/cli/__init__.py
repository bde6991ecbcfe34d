"""The command line: all argument parsing and printing. No other package imports it."""
