"""Networks on their way in and out: our own file, Keras and MOOSE."""
