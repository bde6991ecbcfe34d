"""The decisions of a reviewer, their application, and the annotation files of a report."""
