"""Study files: their keys, how they are read, and the objects that they describe."""
