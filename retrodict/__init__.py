"""The command line, study files, run folders and reports."""
