//! Fourier transforms as linear layers: one for a short transform, and two small ones for a long one.

use graph::compose::{Complex, MAX_TABLE, replacing, resized};
use graph::{Diagnostic, Fourier, Graph, Op, Span, Tensor, Val};
use itertools::iproduct;

/// A layer costs an NPU about as much time as reading this many weights.
const LAYER_COST: usize = 512;
/// Up to this many weights, one matrix is faster than the transposes between two.
const MOST_IN_ONE_STEP: usize = 1 << 16;

/// If the target `has_fft`, the lengths that TOSA transforms itself are left whole.
pub(crate) fn open_transforms(graph: &Graph, has_fft: bool) -> Graph {
    graph.rewrite(|builder, id, operands| {
        let (&Op::Fourier(fourier), &[x]) = (&graph[id].op, operands) else { return None };
        if has_fft && fourier.length.is_power_of_two() && fourier.length <= tosa::Level::EIGHT_K.max_kernel {
            return None;
        }
        let (ty, &[.., parts, count]) = (&graph[id].ty, &x.shape()[..]) else { return None };
        let transform = Transform { fourier, parts, count };
        let rows = x.reshape(&[x.size() / (parts * count), parts, count]);
        let result = match transform.cheapest_radix() {
            radix if transform.weights(radix) > MAX_TABLE => {
                let refusal = Diagnostic::new(&builder.origin(), "is a Fourier transform that is too long")
                    .limit(format!(
                        "at most {MAX_TABLE} weights, of which a length with small factors needs fewest"
                    ))
                    .help("transform at most 32768 elements at a time, and pad them to a power of two");
                builder.add(Op::Opaque(ty.clone(), refusal.into()), operands)
            }
            1 => transform.in_one_step(rows),
            radix => transform.in_two_steps(rows, radix),
        };
        Some(result.reshape(&ty.shape))
    })
}

/// A transform of rows of `[parts, count]`.
#[derive(Clone, Copy)]
struct Transform {
    fourier: Fourier,
    parts: usize,
    count: usize,
}

impl Transform {
    /// The length of the first step's transforms; 1 if there is only one step.
    fn cheapest_radix(self) -> usize {
        let length = self.fourier.length;
        let divisors = (1..length.min(MAX_TABLE.isqrt())).filter(|&radix| length.is_multiple_of(radix));
        let cheapest = divisors.min_by_key(|&radix| self.weights(radix).saturating_add(LAYER_COST * radix));
        cheapest.filter(|_| self.weights(1) > MOST_IN_ONE_STEP).unwrap_or(1)
    }

    fn weights(self, radix: usize) -> usize {
        let Fourier { length, parts, bins, .. } = self.fourier;
        let (stride, outputs) = (length / radix, parts * bins.next_multiple_of(radix));
        match radix {
            1 => (self.parts * self.count).saturating_mul(outputs),
            _ => (2 * stride).saturating_mul(outputs) + self.parts * self.count.div_ceil(stride) * 2 * radix,
        }
    }

    fn in_one_step(self, rows: Val<'_>) -> Val<'_> {
        let Self { fourier, parts, count } = self;
        let weights = iproduct!(0..fourier.parts, 0..fourier.bins, 0..parts, 0..count)
            .map(|(to, bin, from, at)| fourier.weight(bin * at, from, to));
        layer(rows.reshape(&[rows.shape()[0], parts * count]), 1, weights)
    }

    /// One step of Cooley and Tukey's. The first layer transforms every `stride`th element, and gives `radix` residues.
    /// The second has a group for each, which gives the bins of that residue, and whose weights hold the twiddles.
    fn in_two_steps(self, x: Val<'_>, radix: usize) -> Val<'_> {
        let Self { fourier, parts, count } = self;
        let (rows, stride) = (x.shape()[0], fourier.length / radix);
        let (taps, each) = (count.div_ceil(stride), fourier.bins.div_ceil(radix));

        let combs = resized(x, 2, taps * stride).reshape(&[rows, parts * taps, stride]);
        let first = iproduct!(0..radix, 0..2, 0..parts, 0..taps)
            .map(|(residue, to, from, tap)| fourier.weight(residue * tap * stride, from, to));
        let residues = layer(combs.permute(&[0, 2, 1]), 1, first).permute(&[0, 2, 1]);

        let second = iproduct!(0..radix, 0..fourier.parts, 0..each, 0..2, 0..stride)
            .map(|(residue, to, turn, from, at)| fourier.weight((residue + radix * turn) * at, from, to));
        let bins = layer(residues.reshape(&[rows, 2 * fourier.length]), radix, second);
        let ordered = bins.reshape(&replacing(bins, 1, &[radix, fourier.parts * each])).permute(&[0, 2, 1]);
        // As one row, so that the layout pass finds one plain transpose here, and not one that also parts the two.
        let ordered = ordered.reshape(&[rows, fourier.parts * each * radix]);
        let part = |at: usize| ordered.slice(1, Span::new(at * each * radix, fourier.bins));
        Complex { re: part(0), im: (fourier.parts == 2).then(|| part(1)) }.stacked(1)
    }
}

/// A linear layer without a bias. The weights come output by output.
fn layer(x: Val<'_>, groups: usize, weights: impl Iterator<Item = f64>) -> Val<'_> {
    let weights: Vec<_> = weights.map(|weight| weight as f32).collect();
    let inputs = x.shape()[x.rank() - 1] / groups;
    let outputs = weights.len() / inputs;
    let [weight, bias] =
        [Tensor::floats(&[outputs, inputs], weights), Tensor::full(x.dtype(), &[outputs], 0.0)]
            .map(|tensor| x.builder().constant(tensor.cast(x.dtype())));
    x.builder().add(Op::Convolution { windows: Vec::new(), groups }, &[x, weight, bias])
}

#[cfg(test)]
mod tests {
    use graph::Interpreter;

    use super::*;

    fn opened(shape: &str, transform: &str) -> (Graph, Graph) {
        let whole: Graph =
            format!("x = input f32{shape}\ny = fourier x {transform}\noutput y").parse().unwrap();
        (open_transforms(&whole, false), whole)
    }

    fn weights(graph: &Graph) -> Vec<usize> {
        let layers = graph.nodes().filter(|(_, node)| node.op.is_linear_layer());
        layers.map(|(_, node)| graph[node.operands[1]].ty.size()).collect()
    }

    #[test]
    fn the_layers_give_what_the_definition_does() {
        for (shape, transform, layers) in [
            ("[2,1,12]", "12 parts=2 bins=7", 1),
            ("[2,5]", "9 parts=1 bins=9 inverse=true", 1),
            ("[1,257]", "257 parts=2 bins=129", 1),
            ("[3,1,400]", "400 parts=2 bins=201", 2),
            ("[1,301]", "512 parts=2 bins=257", 2),
            ("[2,2,257]", "512 parts=1 bins=512 inverse=true", 2),
            ("[2,195]", "195 parts=2 bins=195 inverse=true", 2),
        ] {
            let (opened, whole) = opened(shape, transform);
            assert_eq!(weights(&opened).len(), layers, "{transform}");
            let (ty, mut random) = (&whole[whole.inputs[0].value].ty, fastrand::Rng::with_seed(1));
            let x = [Tensor::floats(&ty.shape, (0..ty.size()).map(|_| random.f32() - 0.5).collect())];
            let [got, wanted] =
                [opened, whole].map(|graph| Interpreter::new(&graph).run(&x).unwrap().remove(0));
            assert!(got.values().zip(wanted.values()).all(|(a, b)| (a - b).abs() < 2e-5), "{transform}");
        }
    }

    #[test]
    fn a_long_transform_has_a_small_part_of_the_weights() {
        assert!(weights(&opened("[1,512]", "512 parts=2 bins=257").0).iter().sum::<usize>() < 512 * 514 / 6);
    }

    #[test]
    fn the_longest_transform_that_the_refusal_advises_is_taken() {
        let weights = |length| {
            let fourier = Fourier { length, inverse: false, parts: 2, bins: length };
            let transform = Transform { fourier, parts: 2, count: length };
            transform.weights(transform.cheapest_radix())
        };
        assert!(weights(32768) <= MAX_TABLE);
        let (prime, _) = opened("[1,8191]", "8191 parts=2 bins=4096");
        assert!(matches!(prime[prime.outputs[0].value].op, Op::Opaque(..)));
    }
}
