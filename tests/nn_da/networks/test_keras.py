"""Everything that needs TensorFlow, which is slow to import."""

import numpy as np
import pytest

from metaheuristics.support.errors import InputError
from nn_da import Network, train
from tests.nn_da.networks.reference import FUNCTIONS, random_network, ripple, ripple_error

X = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def keras():
    return pytest.importorskip("keras")


def assert_agree(network, model, x=X):
    np.testing.assert_allclose(network.predict(x), np.asarray(model(x)), rtol=2e-5, atol=2e-5)


def test_every_activation_goes_there_and_back(keras, tmp_path):
    network = random_network((3, 6, 6, 6, 6, 6, 2), list(FUNCTIONS)[::-1])
    assert_agree(network, network.to_keras())
    network.save(tmp_path / "network.keras")
    assert_agree(network, keras.saving.load_model(tmp_path / "network.keras"))
    loaded = Network.load(tmp_path / "network.keras")
    assert (loaded.sizes, loaded.activations) == (network.sizes, network.activations)
    np.testing.assert_allclose(loaded.predict(X), network.predict(X), atol=1e-5)


def test_a_narrow_range_far_from_zero_keeps_its_precision(keras):
    network = random_network((3, 5, 1), ("tanh", "linear"))
    network = network.replace(input_offset=[101325.0, 0, 0], input_scale=[3.0, 1e-12, 1e12])
    x = (X * network.input_scale + network.input_offset).astype(np.float32)
    assert_agree(network, network.to_keras(), x)


def test_a_model_as_people_write_them_is_folded_into_dense_layers(keras):
    layers = keras.layers
    normalise = layers.Normalization()
    normalise.adapt(X * 3 + 1)
    inner = keras.Sequential([layers.Dense(4, "sigmoid"), layers.BatchNormalization()])
    chain = [normalise, layers.Dense(5, use_bias=False), layers.BatchNormalization(), layers.ReLU()]
    chain += [layers.Dropout(0.5), inner, layers.Activation("tanh"), layers.Dense(2)]
    h = entry = keras.Input((3,))
    for layer in [*chain, layers.Rescaling(10.0, 3.0)]:
        h = layer(h)
    model = keras.Model(entry, h)
    rng = np.random.default_rng(0)
    for layer in (chain[2], inner.layers[1]):
        layer.set_weights([rng.uniform(0.5, 2, w.shape) for w in layer.get_weights()])
    assert_agree(Network.from_keras(model), model)


def test_what_a_network_cannot_hold_is_refused_by_name(keras, tmp_path):
    layers, entry = keras.layers, keras.Input((3,))

    class Doubled(layers.Dense):
        def call(self, x):
            return 2 * super().call(x)

    def tanh(z):
        return 1.7 * keras.ops.tanh(z)

    shared = layers.Dense(3)
    for output, message in [
        (layers.LayerNormalization(name="tidy")(entry), "'tidy' is a LayerNormalization"),
        (layers.Dense(2, "gelu", name="wide")(entry), "'wide' has the activation 'gelu'"),
        (layers.Dense(2, tanh)(entry), "activation 'tanh', which a Network lacks"),
        (layers.ReLU(max_value=6)(shared(entry)), "modified ReLU"),
        (Doubled(2)(entry), "is a Doubled"),
        (layers.Add()([entry, shared(entry)]), "is a Add"),
        (shared(entry) * 2, "is a Multiply"),
        (shared(shared(entry)), "each used once"),
    ]:
        with pytest.raises(InputError, match=message):
            Network.from_keras(keras.Model(entry, output))
    keras.Sequential([entry, layers.Lambda(lambda x: x + 1)]).save(tmp_path / "code.keras")
    with pytest.raises(InputError, match="Keras cannot load"):
        Network.load(tmp_path / "code.keras")


@pytest.mark.parametrize("trainer", ["adam", "momentum"])
def test_the_keras_engine_takes_the_same_steps_as_ours(keras, trainer):
    x, y, gradients = ripple(64)
    options = {"trainer": trainer, "batch_size": 64, "validation": 0, "weight_decay": 1e-3}
    options |= {"gradients": gradients * [1, np.nan], "epochs": 128, "rng": 0}
    ours, theirs = (train(x, y, 6, engine=engine, **options) for engine in ("numba", "keras"))
    np.testing.assert_allclose(theirs.parameters, ours.parameters, atol=2e-3)


def test_the_keras_engine_learns_and_resumes_exactly(keras, tmp_path):
    x, y, _ = ripple(2000)
    options = {"hidden": 12, "engine": "keras", "refit": False, "rng": 0}
    train(x, y, epochs=10, checkpoint=tmp_path / "training", **options)
    resumed = train(x, y, epochs=30, checkpoint=tmp_path / "training", **options)
    assert np.array_equal(resumed.parameters, train(x, y, epochs=30, **options).parameters)
    assert ripple_error(resumed) < 0.1 * y.std()
