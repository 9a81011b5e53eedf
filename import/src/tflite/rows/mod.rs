//! The table of TFLite's operators, in a file for each family.

mod detection;
mod layers;
mod movement;
mod pointwise;
mod recurrent;
mod reduction;

use crate::node::Table;

pub(crate) const TABLE: Table = Table(&[
    ("Arithmetic", pointwise::ARITHMETIC),
    ("Functions", pointwise::FUNCTIONS),
    ("Activations", pointwise::ACTIVATIONS),
    ("Comparisons and logic", pointwise::LOGIC),
    ("Casts and quantization", pointwise::CASTS),
    ("Layers", layers::ROWS),
    ("Recurrent layers", recurrent::ROWS),
    ("Reductions", reduction::ROWS),
    ("Moving elements", movement::ROWS),
    ("Indexing, shapes and constants", movement::INDEXING),
    ("Detection, on the CPU", detection::ROWS),
]);
