"""Builders of GuitarML's documents, as dicts, with seeded random weights."""

import numpy as np

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def pedal(unit="LSTM", inputs=1, outputs=1, hidden=8, layers=1, skip=1, bias=True, seed=0):
    rows, shapes = GATES[unit] * hidden, {}
    for n in range(layers):
        shapes[f"rec.weight_ih_l{n}"] = (rows, hidden if n else inputs)
        shapes[f"rec.weight_hh_l{n}"] = (rows, hidden)
        shapes[f"rec.bias_ih_l{n}"] = shapes[f"rec.bias_hh_l{n}"] = rows
    shapes |= {"lin.weight": (outputs, hidden)} | ({"lin.bias": outputs} if bias else {})
    random = np.random.default_rng(seed)
    weights = {name: random.uniform(-0.4, 0.4, shape).tolist() for name, shape in shapes.items()}
    sizes = {"input_size": inputs, "output_size": outputs, "hidden_size": hidden}
    about = {"model": "SimpleRNN", "unit_type": unit, "num_layers": layers, **sizes}
    return {"model_data": about | {"skip": skip, "bias_fl": bias}, "state_dict": weights}
