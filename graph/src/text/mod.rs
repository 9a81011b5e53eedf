//! The core IR as text, for tests and for reading: `graph.to_string()` and `text.parse::<Graph>()`.
//!
//! ```text
//! x = input f32[1,8,8,3]
//! w = constant f32[4,3,3,3] ...          # noise between -1 and 1, or `... range=[0.5,2]`
//! b = constant f32[4] [1,2,3,4]          # or one number for all elements, or `iota`
//! y = convolution x w b stride=[2,2] pad=[[1,1],[1,1]]
//! z = clamp y min=0 max=6 layer=block.relu
//! s = chain z (x; 1.702; mul s0 s1; sigmoid s2; mul s0 s3)
//! output s
//! ```
//!
//! A function, a binary operator and a comparison go by their own names. The others take, in brackets what
//! may be left out:
//!
//! ```text
//! opaque x.. TYPE            select condition a b       cast x i32           mat_mul a b
//! fake_quant x scale=0.1 [zero_point=0 range=[-128,127] axis=0]              (lists, with an axis)
//! convolution x w b [stride= dilation= pad= groups=]
//! pool x max kernel=[2,2] [stride= dilation= pad=]
//! resize x linear size=[8,8] [step=[0.5,0.5] align=edge]
//! reduce x mean [1,2]        scan x sum axis=1          arg_max x axis=1     reverse x axis=1
//! softmax x [mask] axis=1 [log=true empty_row=zeros]
//! normalize x [2] [centered=true epsilon=1e-5]
//! reshape x [2,3]            permute x [1,0]            tile x [1,4]         concat x.. axis=0
//! slice x [:,2:6,1:8:2]      pad x [[0,0],[1,1]] [value=0]
//! gather x indices axis=0    scatter x indices updates axis=0 [accumulate=true]
//! sort x count=3 [descending=true]      true_places flags      solve a b
//! suppress boxes order overlap=0.5 count=10
//! roi_align x regions size=[7,7] scale=0.25 samples=2 [aligned=true]
//! ```
//!
//! `state INPUT NEXT TYPE VALUES` makes an input a state. Printing leaves out origins, the
//! outputs' names, and the values of large constants; `{:#}` has those values. An `.io.json` keeps its CPU parts in
//! that form, so what was once printed must go on being parsed.

mod parse;
mod print;
mod term;
#[cfg(test)]
mod tests;

pub use parse::ParseError;

use crate::Function;

/// A function's parameters by name, for the printer to read and the parser to fill.
fn parameters(function: &mut Function) -> Vec<(&'static str, &mut f64)> {
    match function {
        Function::Hardshrink { lambda } => vec![("lambda", lambda)],
        Function::LeakyRelu { slope } => vec![("slope", slope)],
        Function::Softplus { beta, threshold } => vec![("beta", beta), ("threshold", threshold)],
        Function::Elu { alpha, scale, input_scale } => {
            vec![("alpha", alpha), ("scale", scale), ("input_scale", input_scale)]
        }
        Function::Clamp { min, max } => vec![("min", min), ("max", max)],
        Function::Power { exponent } => vec![("exponent", exponent)],
        _ => Vec::new(),
    }
}

/// The range of a `fake_quant` that names none.
const INT8: [i64; 2] = [-128, 127];
