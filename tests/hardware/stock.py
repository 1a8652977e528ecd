"""A network through hls4ml as it comes, for comparison."""

from hls4ml.model import ModelGraph


def stock_hls4ml(network, folder, table_size=None):
    """The compiled model: with hls4ml's defaults or, given a table size, with wide types."""
    layers = [{"class_name": "InputLayer", "name": "x", "input_shape": [network.sizes[0]]}]
    for index, (weights, biases, activation) in enumerate(
        zip(network.weights, network.biases, network.activations, strict=True)
    ):
        dense = {"n_in": len(weights), "n_out": len(biases)}
        dense |= {"weight_data": weights.copy(), "bias_data": biases.copy()}
        layers.append({"class_name": "Dense", "name": f"dense{index}", **dense})
        if activation != "linear":
            layers.append(
                {"class_name": "Activation", "name": f"f{index}", "activation": activation}
            )
    settings = {"Model": {"Precision": "ap_fixed<16,6>", "ReuseFactor": 1}}
    if table_size:
        settings["Model"]["Precision"] = "ap_fixed<40,8>"
        table = {"table_size": table_size, "table_t": "ap_fixed<22,2,AP_RND,AP_SAT>"}
        settings["LayerType"] = {"Activation": table}
    config = {"ProjectName": "stock", "OutputDir": str(folder), "Backend": "Vitis"}
    config |= {"Part": "xczu7ev-ffvc1156-2-e", "ClockPeriod": 10, "IOType": "io_parallel"}
    model = ModelGraph.from_layer_list(config | {"HLSConfig": settings}, layers)
    model.compile()
    return model
