"""Networks to and from Keras 3 models and `.keras` files."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError, require
from metaheuristics.support.files import replacing
from nn_da.networks.network import Network

KERAS_NAMES = {"logistic": "sigmoid"}
OUR_NAMES = {"sigmoid": "logistic"} | {
    name: name for name in ("linear", "tanh", "softsign", "relu", "gaussian")
}
IDLE_IN_INFERENCE = {"Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout", "Identity"}
IDLE_IN_INFERENCE |= {"InputLayer", "Flatten", "ActivityRegularization"}


def to_keras(network: Network) -> Any:
    keras = require("keras", "keras")
    # Unlike Rescaling, this subtracts before it divides, which keeps float32's digits.
    entry = keras.layers.Normalization(
        mean=network.input_offset.tolist(), variance=[1.0] * network.sizes[0]
    )
    layers = [entry, keras.layers.Rescaling((1 / network.input_scale).tolist())]
    layers += dense_model(network).layers
    layers += [
        keras.layers.Rescaling(network.output_scale.tolist(), network.output_offset.tolist())
    ]
    return keras.Sequential([keras.Input(network.sizes[:1]), *layers])


def dense_model(network: Network) -> Any:
    """The layers alone, without the scaling."""
    keras = require("keras", "keras")
    model = keras.Sequential([keras.Input(network.sizes[:1])])
    for width, name in zip(network.sizes[1:], network.activations, strict=True):
        activation = _gaussian() if name == "gaussian" else KERAS_NAMES.get(name, name)
        model.add(keras.layers.Dense(width, activation, kernel_initializer="zeros"))
    pairs = zip(network.weights, network.biases, strict=True)
    model.set_weights([array for pair in pairs for array in pair])
    return model


def write(network: Network, path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        to_keras(network).save(draft)


def read(path: str | os.PathLike[str]) -> Network:
    keras = require("keras", "keras")
    _gaussian()
    try:
        # An absolute path is never taken for a URL, and safe mode refuses stored Python code.
        model = keras.saving.load_model(os.path.abspath(path), compile=False, safe_mode=True)  # noqa: PTH100
    except Exception as error:  # Keras raises whatever its parsers and the stored layers do
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"Keras cannot load {path}: {reason}") from None
    return from_keras(model)


def from_keras(model: Any) -> Network:
    """Fold each layer that only shifts and scales into the scaling or the next dense layer."""
    layers = list(_chain(model))
    shape = model.inputs[0].shape
    if len(shape) != 2:
        raise InputError(f"The Keras model must take rows of numbers, but takes {tuple(shape)}.")
    weights: list[Floats] = []
    biases: list[Floats] = []
    activations: list[str] = []
    entry = scale, offset = np.ones(shape[1]), np.zeros(shape[1])  # pending: h * scale + offset
    for layer in layers:
        kind = _kind(layer)
        if kind == "Dense":
            kernel = _array(layer.kernel)
            bias = _array(layer.bias) if layer.use_bias else np.zeros(kernel.shape[1])
            if not weights and scale.all():
                entry = scale, offset
            else:
                kernel, bias = scale[:, None] * kernel, bias + offset @ kernel
            weights.append(kernel)
            biases.append(bias)
            activations.append(_activation(layer))
            scale, offset = np.ones(len(bias)), np.zeros(len(bias))
        elif kind in ("Activation", "ReLU"):
            if not weights or activations[-1] != "linear":  # it needs a layer of its own
                weights.append(np.eye(len(scale)))
                biases.append(np.zeros(len(scale)))
                activations.append("linear")
            weights[-1], biases[-1] = weights[-1] * scale, biases[-1] * scale + offset
            activations[-1] = _activation(layer)
            scale, offset = np.ones(len(scale)), np.zeros(len(scale))
        elif kind not in IDLE_IN_INFERENCE:
            factor, shift = _affine(layer)
            scale, offset = scale * factor, offset * factor + shift
    if not weights:
        raise InputError("The Keras model has no Dense layer.")
    return Network(
        weights,
        biases,
        activations,
        input_offset=-entry[1] / entry[0],
        input_scale=1 / entry[0],
        output_offset=offset,
        output_scale=scale,
    )


def _chain(model: Any) -> Iterator[Any]:
    """The layers of a model in which each feeds the next, nested models included."""
    kind = _kind(model)
    if kind not in ("Sequential", "Functional") or not model.built:
        raise InputError(
            f"Expected a built Sequential or functional Keras model, not {type(model).__name__}."
        )
    layers = model.layers
    if kind == "Functional":
        config = model.get_config()["layers"]
        calls = [len(layer["inbound_nodes"]) for layer in config]
        if len(model.inputs) != 1 or len(model.outputs) != 1 or max(calls) > 1:
            raise InputError(
                f"The Keras model {model.name!r} must be one chain of layers, each used once, "
                "with one input and one output."
            )
        layers = model.operations  # includes arithmetic written between the layers
    for layer in layers:
        yield from _chain(layer) if _kind(layer) in ("Sequential", "Functional") else [layer]


def _kind(layer: Any) -> str:
    """The class's name if it is Keras's own. A subclass may compute anything."""
    return type(layer).__name__ if type(layer).__module__.startswith("keras.") else ""


def _activation(layer: Any) -> str:
    if _kind(layer) == "ReLU":
        plain = layer.max_value is None and not layer.negative_slope and not layer.threshold
        name, known = "relu" if plain else "modified ReLU", True
    else:
        name = getattr(layer.activation, "__name__", type(layer.activation).__name__)
        known = layer.activation is _gaussian() or layer.activation.__module__.startswith("keras.")
    if not known or name not in OUR_NAMES:
        raise InputError(
            f"The Keras layer {layer.name!r} has the activation {name!r}, which a Network lacks. "
            "It has Keras's linear, tanh, sigmoid, softsign and relu."
        )
    return OUR_NAMES[name]


def _affine(layer: Any) -> tuple[Floats, Floats]:
    """The factor and shift of a layer that only scales."""
    kind = _kind(layer)
    if kind == "Rescaling":
        return _array(layer.scale).ravel(), _array(layer.offset).ravel()
    if kind == "Normalization":
        mean = _array(layer.mean).ravel()
        spread = np.sqrt(_array(layer.variance).ravel())
        spread = np.maximum(spread, require("keras", "keras").config.epsilon())
        return (spread, mean) if layer.invert else (1 / spread, -mean / spread)
    if kind == "BatchNormalization":
        factor = 1 / np.sqrt(_array(layer.moving_variance) + layer.epsilon)
        factor *= _array(layer.gamma) if layer.scale else 1.0
        shift = _array(layer.beta) if layer.center else 0.0
        return factor, shift - _array(layer.moving_mean) * factor
    raise InputError(
        f"The Keras layer {layer.name!r} is a {type(layer).__name__}, which a Network cannot hold. "
        "Use Dense, Activation, ReLU, Normalization, BatchNormalization, Rescaling and Dropout."
    )


def _array(value: Any) -> Floats:
    plain = isinstance(value, int | float | list | tuple)
    numbers = value if plain else require("keras", "keras").ops.convert_to_numpy(value)
    return np.asarray(numbers, dtype=np.float64)


@functools.cache
def _gaussian() -> Callable[[Any], Any]:
    """exp(-z²), registered so that Keras can save and load it as "retrodict>gaussian"."""
    keras = require("keras", "keras")

    def gaussian(z: Any) -> Any:
        return keras.ops.exp(-z * z)

    keras.saving.register_keras_serializable("retrodict")(gaussian)
    return gaussian
