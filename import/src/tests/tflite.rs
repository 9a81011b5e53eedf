//! TFLite files that are quantized, or have variables.

use itertools::Itertools;

use super::{FLOAT, assert_within, fixture, imported};

fn model(name: &str) -> std::path::PathBuf {
    fixture("tflite", &format!("models/{name}"))
}

/// The interpreter rounds each layer once, where TFLite rounds twice.
#[test]
fn a_quantized_file_keeps_its_grids() {
    for (name, steps) in [("int8", 2.0), ("uint8", 2.0), ("int16", 4.0), ("lstm_int8", 2.0)] {
        assert_within(steps + 0.01, &model(name));
        assert!(imported(&model(name)).rounds_as_tflite);
    }
}

/// LiteRT rounds the activations to 8 bits too, for the time of the product.
#[test]
fn hybrid_weights_make_a_float_model() {
    assert_within(0.1, &model("hybrid"));
    assert!(imported(&model("hybrid")).nodes().all(|(_, node)| node.op.grid().is_none()));
}

#[test]
fn variables_become_state() {
    for (name, states) in [("variables", 1), ("peepholes", 2)] {
        assert_within(FLOAT, &model(name));
        assert_eq!(imported(&model(name)).states.iter().map(|state| &state.name).unique().count(), states);
    }
}
