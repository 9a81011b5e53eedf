//! Emitting each region's operators once for each tile.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use emit::{Emitted, Emitter, Val};
use itertools::Itertools;
use tosa::{Op, Operator, TensorId};

use super::region::{Region, Spans, slice_start};
use crate::analysis::flow::tensor_operands;

/// Each region comes with the spans of its tiles, along the height and along the width.
pub(super) fn tiled(emitted: &Emitted, regions: &[([Vec<Spans>; 2], Region<'_>)]) -> Emitted {
    let (old, emitter) = (&emitted.graph, Emitter::default());
    let mut copy = Copier { emitted, emitter: &emitter, whole: HashMap::new() };
    for &id in old.inputs() {
        emitter.set_origin(&emitted.origin(&old[id].name));
        copy.whole.insert(id, emitter.input(&old[id].name, old[id].dtype, &old[id].shape));
    }
    let inside: HashSet<_> =
        regions.iter().flat_map(|(_, region)| &region.operators).map(|it| it.output).collect();
    for operator in old.operators() {
        let result = &old[operator.output];
        if let Some((spans, region)) = regions.iter().find(|(_, region)| region.result == operator.output) {
            let joined = copy.region(region, spans);
            joined.rename(&result.name);
            copy.whole.insert(operator.output, joined);
        } else if !inside.contains(&operator.output) {
            emitter.set_origin(&emitted.origin(&result.name));
            emitter.set_name(&result.name);
            let operands = operator.inputs.iter().map(|id| copy.whole[id]).collect_vec();
            copy.whole.insert(
                operator.output,
                emitter.add_unfolded(operator.op.clone(), &operands, result.dtype, &result.shape),
            );
        }
    }
    for id in old.outputs() {
        emitter.output(&old[*id].name, copy.whole[id]);
    }
    emitter.finish()
}

/// A graph on its way into another.
struct Copier<'e> {
    emitted: &'e Emitted,
    emitter: &'e Emitter,
    /// The tensors that are not made in tiles.
    whole: HashMap<TensorId, Val<'e>>,
}

impl<'e> Copier<'e> {
    fn region(&self, region: &Region<'_>, [rows, columns]: &[Vec<Spans>; 2]) -> Val<'e> {
        let rank = self.emitted.graph[region.result].shape.len();
        let joined =
            |parts: Vec<Val<'e>>, from_end: usize| Val::concat(&parts, rank.saturating_sub(from_end));
        let band =
            |rows| joined(columns.iter().map(|columns| self.tile(region, [rows, columns])).collect(), 2);
        joined(rows.iter().map(band).collect(), 3)
    }

    fn tile(&self, region: &Region<'_>, spans: [&Spans; 2]) -> Val<'e> {
        let mut parts = HashMap::new();
        for operator in &region.operators {
            let origin = self.emitted.origin(&self.emitted.graph[operator.output].name);
            self.emitter.set_origin(&origin);
            self.emitter.set_name(&format!("{}#tile", origin.node));
            let part = self.part(region, operator, spans, &parts);
            parts.insert(operator.output, part);
        }
        parts[&region.result]
    }

    /// The part of an operator's result that lies in `spans`, from such `parts` of earlier ones.
    fn part(
        &self,
        region: &Region<'_>,
        operator: &Operator,
        spans: [&Spans; 2],
        parts: &HashMap<TensorId, Val<'e>>,
    ) -> Val<'e> {
        let result = &self.emitted.graph[operator.output];
        let written = spans.map(|spans| spans[&operator.output].clone());
        let read = |id: TensorId| [0, 1].map(|side| region.read(operator, id, side, &written[side]));
        let operand = |&id: &TensorId| {
            let (x, held) = parts.get(&id).map_or_else(
                || (self.whole[&id], [0; 2]),
                |&part| (part, spans.map(|spans| spans[&id].start)),
            );
            let [(rows, _), (columns, _)] = read(id);
            let channels = match operator.op {
                Op::Slice => {
                    slice_start(region.all, operator)[2]
                        ..slice_start(region.all, operator)[2] + region.all.image(operator.output)[2]
                }
                _ => 0..region.all.image(id)[2],
            };
            cropped(
                x,
                [
                    rows.start - held[0]..rows.end - held[0],
                    columns.start - held[1]..columns.end - held[1],
                    channels,
                ],
            )
        };
        let mut operands = tensor_operands(operator).iter().map(operand).collect_vec();
        let shape = in_rank(
            result.shape.len(),
            1,
            [written[0].len(), written[1].len(), region.all.image(operator.output)[2]],
        );
        if matches!(operator.op, Op::Slice | Op::Reshape) {
            return operands[0].reshape(&shape);
        }
        operands.extend(operator.inputs[operands.len()..].iter().map(|id| self.whole[id]));
        let op = region.all.window(operator).map_or_else(
            || operator.op.clone(),
            |mut window| {
                window.pad = read(operator.inputs[0]).map(|(_, pad)| pad);
                window.in_op(&operator.op)
            },
        );
        self.emitter.add(op, &operands, result.dtype, &shape)
    }
}

fn cropped(x: Val<'_>, ranges: [Range<usize>; 3]) -> Val<'_> {
    x.crop(
        &in_rank(x.rank(), 0, ranges.each_ref().map(|it| it.start)),
        &in_rank(x.rank(), 1, ranges.each_ref().map(Range::len)),
    )
}

/// An entry for each of `rank` axes, from those for the last three.
fn in_rank(rank: usize, leading: usize, last: [usize; 3]) -> Vec<usize> {
    [&vec![leading; rank.saturating_sub(3)], &last[3usize.saturating_sub(rank)..]].concat()
}
