"""The top-level keys of a study, each with the object that it stands for."""
