//! Changes to a transformer that leave its float outputs as they are, and take the outliers out of its values.
//!
//! They are found from the graph's structure, and done in this order:
//!
//! 1. `centre` takes the means out of an attention's keys and values.
//! 2. `smooth` gives channels gains that one layer applies and a later one undoes, across products and attention.
//! 3. `rotate` turns a residual stream by an orthogonal matrix, which is folded into the weights on both sides.
//! 4. `insert` adds a cheap layer before a linear one whose input still has outliers.
//!
//! Each application finds the structure anew, so no stored restructuring can change what a model computes.

mod centre;
mod channels;
mod choose;
mod insert;
mod layer;
mod record;
mod rotate;
mod site;
mod smooth;

pub(crate) use self::choose::{Appraisal, choose, is_worth_trying};
pub use self::record::Restructuring;
