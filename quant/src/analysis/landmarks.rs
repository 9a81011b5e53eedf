//! Numbers that many elements of a value hold exactly, such as its padding, and the scales that give each a code.
//! A comparison or a floor that reads the value would otherwise find all of them on the wrong side of its jump.

use graph::{Graph, Interval, Node, Op};
use itertools::Itertools;

use crate::{Quantization, Width};

const MOST_LANDMARKS: usize = 4;
/// A range may end this much of its span short of a landmark, and is then widened.
const MOST_WIDENING: f64 = 1.0 / 16.0;
/// Exact codes are worth one bit.
const MOST_COARSENING: f64 = 2.0;

/// The most important first. Zero, which always has a code, fills the rest.
#[derive(Clone, Copy, Default)]
pub(crate) struct Landmarks([f64; MOST_LANDMARKS]);

impl FromIterator<f64> for Landmarks {
    fn from_iter<I: IntoIterator<Item = f64>>(numbers: I) -> Self {
        let numbers = numbers.into_iter().map(|x| x as f32).filter(|x| x.is_normal());
        let mut numbers = numbers.unique_by(|x| x.to_bits());
        Self(std::array::from_fn(|_| numbers.next().unwrap_or_default().into()))
    }
}

impl Landmarks {
    pub(crate) fn merged(self, other: Self) -> Self {
        self.0.into_iter().chain(other.0).collect()
    }

    /// The finest quantization of `range` with a code for as many of the landmarks as it can have.
    pub(crate) fn quantization(self, width: Width, range: Interval) -> Option<Quantization> {
        let room = range.span() * MOST_WIDENING;
        let near = |x: &f64| *x != 0.0 && (range.low - room..=range.high + room).contains(x);
        let all = self.0.into_iter().filter(near).collect_vec();
        (1..=all.len()).rev().find_map(|count| exact(&all[..count], width, range))
    }
}

fn exact(landmarks: &[f64], width: Width, range: Interval) -> Option<Quantization> {
    let range = range.hull(Interval::around(landmarks.iter().copied()));
    let finest = Quantization::of_range(width, range).scale;
    let most = landmarks[0].abs() / finest;
    let counts = (most / MOST_COARSENING).ceil() as u32..=most as u32;
    let with_steps = |count: u32| {
        let scale = f64::from((landmarks[0].abs() / f64::from(count)) as f32);
        let zero_point = match width {
            Width::Int8 => (width.min_code() - (range.low / scale).round() as i32).min(width.max_code()),
            Width::Int16 => 0,
        };
        Quantization::new(width, scale, zero_point)
    };
    let has_codes = |it: &Quantization| landmarks.iter().all(|&x| it.real(it.code(x)) as f32 == x as f32);
    counts.rev().map(with_steps).find(has_codes)
}

/// The numbers that a node itself puts among its elements. `reach` is that of its first operand.
pub(crate) fn fills(graph: &Graph, node: &Node, reach: impl FnOnce() -> Interval) -> Vec<f64> {
    match &node.op {
        Op::Pad { value, .. } => vec![*value],
        Op::Map(function) => {
            let values = reach().points().into_iter().dedup().map(|x| function.value(x));
            let levels = values.dedup_with_count().filter(|&(count, _)| count > 1);
            levels.sorted_by_key(|&(count, _)| std::cmp::Reverse(count)).map(|(_, level)| level).collect()
        }
        _ => node.carried().into_iter().filter_map(|id| graph.held_constant(id)?.uniform()).collect(),
    }
}
