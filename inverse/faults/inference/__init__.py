"""The statistics of diagnosis: a Kalman filter, and regression on its innovations."""
