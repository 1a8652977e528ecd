"""An inverted pendulum on a cart under feedback, simulated without any of the code under test."""

import numpy as np
from scipy.linalg import expm, solve_discrete_are

from inverse import faults

CONSTANTS = np.array([0.5, 0.2, 0.3, 0.1])  # cart kg, bob kg, rod m, friction N s/m
GRAVITY, DT, ROWS = 9.81, 0.02, 1000
NAMES = ("motor", "torque", "position", "angle")
SENSORS, FORCE = np.array([2e-3, 2e-3]), 0.02
NOISE = faults.Noise(SENSORS, states=0, inputs=FORCE)
C = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0]])
FF = np.array([[0.0, 0, 1, 0], [0, 0, 0, 1]])


def matrices(constants=CONSTANTS):
    """A, B and Ef for the states position, speed, angle and its rate."""
    cart, bob, rod, friction = constants
    inertia = np.linalg.inv([[cart + bob, bob * rod], [bob * rod, bob * rod**2]])
    A, Ef = np.zeros((4, 4)), np.zeros((4, 4))
    A[0, 1] = A[2, 3] = 1
    A[1::2, 1:3] = inertia * [-friction, bob * GRAVITY * rod]
    Ef[1::2, :2] = inertia
    return A, Ef[:, :1], Ef


def plant(constants=CONSTANTS, **keywords):
    A, B, Ef = matrices(constants)
    return faults.Plant(A, B, C, Ef=Ef, Ff=FF, **{"faults": NAMES} | keywords)


def held(A, E, dt):
    block = expm(dt * np.block([[A, E], [np.zeros((E.shape[1], len(A) + E.shape[1]))]]))
    return block[: len(A), : len(A)], block[: len(A), len(A) :]


def simulate(rng, fault=None, rows=ROWS, jitter=0.0, logs=None, noisy=1.0):
    """t, u and y, with a last axis of `logs` if that is given.

    `fault(time, force, readings)` returns the four faults. The controller follows a moving target,
    and sees the state through sensors of its own.
    """
    A, _, Ef = matrices()
    F, G = held(A, Ef, DT)
    cost = solve_discrete_are(F, G[:, :1], np.diag([10.0, 1, 10, 1]), np.eye(1))
    feedback = G[:, 0] @ cost @ F / (1 + G[:, 0] @ cost @ G[:, 0])
    t = DT * (np.arange(rows + 1) + jitter * rng.uniform(-1, 1, rows + 1))
    width = logs or 1
    x = rng.normal(0, 0.03, (4, width))
    u, y = np.empty((rows, 1, width)), np.empty((rows, 2, width))
    for k in range(rows):
        u[k] = feedback[0] * 0.3 * np.sign(np.sin(0.9 * t[k])) - feedback @ x
        theta = np.zeros((4, width))
        for index, value in enumerate(fault(t[k], u[k, 0], C @ x) if fault else ()):
            theta[index] = value
        y[k] = C @ x + FF @ theta + noisy * SENSORS[:, None] * rng.standard_normal((2, width))
        theta[0] += u[k, 0] + noisy * FORCE * rng.standard_normal(width)
        F, G = held(A, Ef, t[k + 1] - t[k]) if jitter else (F, G)
        x = F @ x + G @ theta
    return (t[:-1], u, y) if logs else (t[:-1], u[:, :, 0], y[:, :, 0])


def step(name, size, onset):
    return lambda t, force, readings: [(n == name) * size * (t >= onset - 1e-9) for n in NAMES]


def signatures(rows=ROWS):
    """Whitened effects (faults, onsets, readings) of unit steps, free of the unknown first state.

    They come from a textbook Kalman filter with a wide prior. The inverse of a signature's length
    is the Cramér-Rao bound on that step.
    """
    A, _, Ef = matrices()
    F, G = held(A, Ef, DT)
    covariance, errors = 1e3 * np.eye(4), np.zeros((4, 4, rows))
    white = np.empty((4, rows, rows, 2))
    for k in range(rows):
        begun = np.arange(rows) <= k
        spread = C @ covariance @ C.T + np.diag(SENSORS**2)
        gain = covariance @ C.T @ np.linalg.inv(spread)
        innovations = C @ errors + FF.T[:, :, None] * begun
        white[:, :, k] = (np.linalg.inv(np.linalg.cholesky(spread)) @ innovations).mT
        errors = F @ (errors - gain @ innovations) + G.T[:, :, None] * begun
        covariance = F @ (covariance - gain @ spread @ gain.T) @ F.T
        covariance = (covariance + covariance.T) / 2 + FORCE**2 * np.outer(G[:, 0], G[:, 0])
    return white.reshape(4, rows, -1)


def separation(white, fault, onset):
    """How far a unit step lies from zero, and from the closest rival of any size and onset."""
    own = white[fault, onset]
    rivals = np.delete(white, fault, axis=0).reshape(-1, len(own))
    mimicked = (rivals @ own) ** 2 / np.maximum(np.einsum("ij,ij->i", rivals, rivals), 1e-6)
    return np.sqrt(own @ own), np.sqrt(own @ own - mimicked.max())
