"""Run folders: which one a study gets, what it holds, and how its tasks are carried out."""
