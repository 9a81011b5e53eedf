//! What the rows of real operators mean for complex operands.

use std::cell::Cell;

use graph::compose::{Complex, filled, power};
use graph::{Diagnostic, Function, Val};
use itertools::Itertools;

use super::Result;
use super::args::Args;
use super::value::Value;

/// The rows that do to each part what they do to a real tensor.
const LINEAR: &str = "view reshape atleast_1d alias contiguous clone expand broadcast_tensors permute transpose t \
                      numpy_T movedim select slice narrow split tensor_split vsplit hsplit dsplit unbind diagonal \
                      unfold cat stack vstack hstack dstack repeat flip roll pad index index_select gather copy \
                      index_put select_scatter slice_scatter where masked_fill zeros empty full scalar_tensor add \
                      sub rsub neg sum mean cumsum fft_fftshift fft_ifftshift";
/// The arguments of those rows that hold elements, and not places or factors.
const ELEMENTS: [&str; 9] =
    ["self", "input", "other", "tensors", "src", "s", "value", "values", "fill_value"];
/// The operators among them that also conjugate.
const CONJUGATING: [&str; 5] = ["conj", "conj_physical", "mH", "adjoint", "matrix_H"];
/// The rows that are linear in each operand.
const PRODUCTS: [&str; 6] = ["mul", "matmul", "linear", "outer", "einsum", "tensordot"];
/// A product has a term for each choice of one part from each complex operand.
const MOST_FACTORS: u32 = 4;

/// The results of the operator `name`, whose row is named `row`. `real` runs that on real arguments.
pub(super) fn build<'b>(
    row: &str,
    name: &str,
    args: &Args<'_, 'b>,
    real: impl Fn(&Args<'_, 'b>) -> Result<Vec<Val<'b>>>,
) -> Result<Vec<Complex<'b>>> {
    if LINEAR.split_whitespace().contains(&row) && args.result_dtype().is_float() {
        let [re, im] = [Value::real_part, Value::imaginary_part].map(|part| {
            args.with_values(|name, value| if ELEMENTS.contains(&name) { part(value) } else { value.clone() })
        });
        let parts = real(&re)?.into_iter().zip(real(&im)?).map(|(re, im)| Complex::new(re, im));
        args.set_copies(re.copies());
        args.ignore_all();
        Ok(parts.map(|z| if CONJUGATING.contains(&name) { z.conj() } else { z }).collect())
    } else if PRODUCTS.contains(&row) && name != "vdot" && !args.has("bias") {
        args.ignore_all();
        Ok(vec![product(args, |args| real(args)?.pop().ok_or_else(|| args.malformed()))?])
    } else {
        Ok(vec![pointwise(row, args)?])
    }
}

fn product<'b>(args: &Args<'_, 'b>, real: impl Fn(&Args<'_, 'b>) -> Result<Val<'b>>) -> Result<Complex<'b>> {
    let factors = args.complex_count() as u32;
    if !(1..=MOST_FACTORS).contains(&factors) {
        return Err(lacking(args));
    }
    let mut sums = [None, None];
    for choice in 0..1u32 << factors {
        let rest = Cell::new(choice);
        let term =
            real(&args.with_values(|_, value| value.with_parts(&|| rest.replace(rest.get() >> 1) & 1)))?;
        let (powers_of_i, sum) = (choice.count_ones(), &mut sums[choice.count_ones() as usize % 2]);
        *sum = Some(sum.map_or(term, |sum| if powers_of_i % 4 < 2 { sum + term } else { sum - term }));
    }
    sums[0].map(|re| Complex { re, im: sums[1] }).ok_or_else(|| args.malformed())
}

fn pointwise<'b>(row: &str, args: &Args<'_, 'b>) -> Result<Complex<'b>> {
    let z = || args.complex("self");
    let raised = |z: Complex<'b>, exponent: f64| match exponent {
        2.0 => z * z,
        _ => Complex::polar(power(z.power(), exponent / 2.0), z.angle() * exponent),
    };
    Ok(match row {
        "ones" => {
            args.ignore_all();
            args.full(1.0)?.into()
        }
        "abs" => z()?.abs().into(),
        "angle" => z()?.angle().into(),
        "div" => z()? / args.complex("other")?,
        "reciprocal" => z().map(|z| Complex::from(filled(z.re, &[], 1.0)) / z)?,
        "exp" => z().map(|z| Complex::polar(z.re.map(Function::Exp), z.imaginary()))?,
        "log" => z().map(|z| Complex::new(z.power().map(Function::Log) * 0.5, z.angle()))?,
        "square" => raised(z()?, 2.0),
        "sqrt" => raised(z()?, 0.5),
        "pow" => raised(z()?, args.get("exponent").map_err(|_| lacking(args))?),
        _ => return Err(lacking(args)),
    })
}

fn lacking(args: &Args<'_, '_>) -> Diagnostic {
    args.refuse("works on complex numbers, which tosaic cannot do for this operator")
        .help("write it with `.real` and `.imag`, and join the results with torch.complex")
}
