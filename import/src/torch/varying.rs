//! The operators that make a length which the data decides, or that work along such a length.

use graph::compose::{Padded, Rows, along, in_order, joined, length, suppress, true_places};
use graph::{BinaryOp, Comparison, DType, Op, Span, Val, product};
use itertools::Itertools;

use super::args::{Args, Layout};
use super::lengths::{Extent, Lengths, refused};
use super::table::Call;
use super::walk::{Binding, Importer, Scope};
use super::{Result, origin};
use crate::torch::archive::ReadError;
use crate::torch::archive::schema::{Argument, NamedArgument, Node, Recorded};

/// An operator's results. Each that PyTorch gives a length by the data has `count` real rows.
struct Made<'b> {
    results: Vec<Val<'b>>,
    count: Option<Val<'b>>,
}

impl<'b> Made<'b> {
    fn padded(results: Vec<Val<'b>>, count: Val<'b>) -> Option<Self> {
        Some(Self { results, count: Some(count) })
    }

    fn fixed(result: Val<'b>) -> Option<Self> {
        Some(Self { results: vec![result], count: None })
    }
}

impl<'b> Importer<'b> {
    /// Imports `node` if it makes or meets such a length, and says whether it did.
    pub(super) fn varying<'a>(
        &mut self,
        scope: &mut Scope<'a, 'b>,
        node: &'a Node,
    ) -> Result<bool, ReadError> {
        let outputs = node.outputs.iter().flat_map(Argument::names).collect_vec();
        let open_sizes = outputs.iter().map(|name| self.open_sizes(scope, name)).collect_vec();
        let is_open = open_sizes.iter().any(|sizes| !sizes.is_empty());
        let read = node
            .inputs
            .iter()
            .flat_map(|input| input.arg.names())
            .filter_map(|name| scope.bindings.get(name));
        let read = read.cloned().collect_vec();
        let meets_padding = self.lengths.is_in_use()
            && (read
                .iter()
                .any(|binding| self.lengths.extent(self.memory.read(binding.view)) != Extent::Fixed)
                || open_sizes.iter().flatten().any(|(_, size)| self.lengths.count(size).is_some()));
        if !(meets_padding || is_open && self.builder.is_for_cpu())
            || read.iter().any(|it| it.untyped.is_some())
        {
            return Ok(false);
        }

        if read.iter().any(|binding| binding.imaginary.is_some()) {
            // Only the real part's padding would be looked after.
            self.call(scope, node)?;
            let results =
                outputs.iter().filter_map(|name| scope.bindings.get(name)).filter(|_| meets_padding);
            for view in results.flat_map(Binding::views) {
                self.memory.write(view, refused(self.memory.read(view)));
            }
            return Ok(true);
        }
        let name = Call::of(origin::target(node)).name;
        if let Some(Made { results, count }) =
            self.along_padding(scope, node, &name, &outputs, &open_sizes)?
        {
            for ((name, sizes), result) in outputs.into_iter().zip(open_sizes).zip(results) {
                let extent = match (&sizes[..], count) {
                    ([], _) => Extent::Fixed,
                    (&[(axis, size)], Some(count)) if axis < result.rank() => {
                        let count = self.lengths.declared(count, Extent::Fixed);
                        Extent::Padded {
                            axis,
                            count: self.lengths.define(size, length(result, axis), count).id(),
                        }
                    }
                    _ => Extent::Spoiled,
                };
                let result = self.lengths.declared(result, extent);
                let result = if extent == Extent::Spoiled { refused(result) } else { result };
                scope.bindings.insert(
                    name,
                    Binding { view: self.memory.allocate(result), imaginary: None, untyped: None },
                );
            }
            return Ok(true);
        }
        if !meets_padding {
            return Ok(false);
        }

        // A padded length must not pass for what a symbol stands for.
        let symbols = self.symbols.clone();
        let hidden = self.neutralise_padding(scope, node, &name, is_open);
        self.call(scope, node)?;
        scope.bindings.extend(hidden);
        self.symbols = symbols;
        for (name, sizes) in outputs.into_iter().zip(open_sizes) {
            self.vet(scope, name, &sizes);
        }
        Ok(true)
    }

    /// The axes of a tensor whose lengths no input's shape decides, with PyTorch's formulas for them.
    fn open_sizes<'a>(&self, scope: &Scope<'a, 'b>, name: &str) -> Vec<(usize, &'a Recorded)> {
        let sizes = scope.graph.tensor_values.get(name).into_iter().flat_map(|meta| &meta.sizes);
        sizes.enumerate().filter(|(_, size)| self.symbols.size(size).is_none()).collect()
    }

    /// Refuses a result unless it is padded just where PyTorch's length depends on the data.
    fn vet<'a>(&mut self, scope: &mut Scope<'a, 'b>, name: &'a str, sizes: &[(usize, &Recorded)]) {
        let Some(&Binding { view, imaginary, .. }) = scope.bindings.get(name) else { return };
        let value = self.memory.read(view);
        let is_uniform = || {
            imaginary.is_none() && self.known.tensor(value).is_some_and(|tensor| tensor.uniform().is_some())
        };
        match (self.lengths.extent(value), sizes) {
            _ if matches!(value.op(), Op::Opaque(..)) => {}
            (Extent::Fixed, []) => {}
            (Extent::Padded { axis, .. }, &[(recorded, size)])
                if axis == recorded && self.lengths.count(size).is_some() => {}
            (Extent::Fixed, &[(axis, size)])
                if let Some(count) = self.lengths.count(size).filter(|_| is_uniform()) =>
            {
                let value = self.lengths.declared(value, Extent::Padded { axis, count: count.id() });
                scope.bindings.insert(
                    name,
                    Binding { view: self.memory.allocate(value), imaginary: None, untyped: None },
                );
            }
            _ => self.memory.write(view, refused(value)),
        }
    }

    /// Lets a reduction along a padded axis see padding that changes nothing. Gives the binding that this hides.
    fn neutralise_padding<'a>(
        &mut self,
        scope: &mut Scope<'a, 'b>,
        node: &'a Node,
        operator: &str,
        is_open: bool,
    ) -> Option<(&'a str, Binding<'b>)> {
        let neutral = match operator {
            _ if is_open => return None,
            "max" | "amax" | "argmax" => f64::NEG_INFINITY,
            "min" | "amin" | "argmin" => f64::INFINITY,
            "sum" | "any" | "count_nonzero" => 0.0,
            "prod" | "all" => 1.0,
            _ => return None,
        };
        let name = *node.inputs.first()?.arg.names().first()?;
        let x = self.memory.read(scope.bindings.get(name)?.view);
        let (axis, count) = self.lengths.padding(x)?;
        let view =
            self.memory.allocate(self.lengths.declared(filled(x, axis, count, neutral), Extent::Fixed));
        Some((name, scope.bindings.insert(name, Binding { view, imaginary: None, untyped: None })?))
    }

    /// `None` if the operator's row is to be tried.
    fn along_padding(
        &self,
        scope: &Scope<'_, 'b>,
        node: &Node,
        operator: &str,
        outputs: &[&str],
        open_sizes: &[Vec<(usize, &Recorded)>],
    ) -> Result<Option<Made<'b>>, ReadError> {
        let expected: Vec<_> = outputs.iter().map(|name| self.expected(scope, name)).try_collect()?;
        let value = |input: &NamedArgument| self.value(scope, &input.arg);
        let values: Vec<_> = node.inputs.iter().map(value).try_collect()?;
        let values = node.inputs.iter().map(|input| &*input.name).zip(values).collect();
        let (layout, lengths) = (Layout::default(), &self.lengths);
        let args = &Args::new(self.builder, &self.known, &layout, values, &expected);
        let most = open_sizes.iter().flatten().next().and_then(|(_, size)| lengths.most(size));
        let made = match operator {
            _ if outputs.is_empty() => None,
            "index" | "index_select" | "masked_select" => index(args, lengths, operator),
            "nonzero" | "argwhere" => nonzero(args, lengths).and_then(|(columns, count)| {
                let columns = columns.iter().map(|column| column.reshape(&[column.size(), 1])).collect_vec();
                Made::padded(vec![joined(&columns, 1)?], count)
            }),
            "nonzero_numpy" | "where" if node.inputs.len() == 1 => {
                nonzero(args, lengths).and_then(|(columns, count)| Made::padded(columns, count))
            }
            "torchvision::nms" => nms(args, lengths),
            "sort" | "argsort" | "topk" => sort(args, lengths, operator, most),
            "cat" | "concat" | "concatenate" => cat(args, lengths),
            "slice" | "select" | "sym_size" | "sym_numel" => prefix(args, lengths, operator),
            _ => None,
        };
        // The row reports what is wrong with the operands.
        let is_sound = self.builder.take_error().is_none();
        Ok(made.filter(|made| is_sound && made.results.len() == outputs.len()))
    }
}

/// `x` with `filler` for its padding, or as near to that as its type holds.
fn filled<'b>(x: Val<'b>, axis: usize, count: Val<'b>, filler: f64) -> Val<'b> {
    // An int64 may travel as an int32.
    let codes = if x.dtype() == DType::I64 { DType::I32 } else { x.dtype() }.range();
    let filler = codes.map_or(filler, |codes| filler.clamp(*codes.start() as f64, *codes.end() as f64));
    x.real_rows(axis, count).select(x, filler)
}

/// The elements that are not zero, and no padding.
fn real_flags<'b>(lengths: &Lengths<'b>, x: Val<'b>) -> Val<'b> {
    lengths.padding(x).map_or(x, |(axis, count)| filled(x, axis, count, 0.0))
}

fn pick<'b>(x: Val<'b>, axis: usize, places: Val<'b>) -> Val<'b> {
    x.gather(axis, places.reshape(&along(axis, places.size(), x.rank())))
}

/// By one mask, or by one list of places.
fn index<'b>(args: &Args<'_, 'b>, lengths: &Lengths<'b>, operator: &str) -> Option<Made<'b>> {
    let source = args.input().ok()?;
    let (x, axis, index) = match operator {
        "index_select" => {
            (source, args.axis("dim", 0, source.rank()).ok()?, args.get::<Val<'b>>("index").ok()?)
        }
        "masked_select" => (source, 0, args.get::<Val<'b>>("mask").ok()?.broadcast_to(&source.shape())),
        _ => {
            let indices = args.get::<Vec<Option<Val<'b>>>>("indices").ok()?.into_iter().enumerate();
            let (axis, index) =
                indices.filter_map(|(axis, index)| Some((axis, index?))).exactly_one().ok()?;
            (source, axis, index)
        }
    };
    let (shape, indexed, own) = (x.shape(), axis..axis + index.rank(), lengths.padding(x));
    if own.is_some_and(|(padded, _)| !indexed.contains(&padded)) || index.size() == 0 {
        return None;
    }
    if matches!(index.dtype(), DType::Bool | DType::U8) {
        (!args.known.contains(index) && shape.get(indexed.clone())? == index.shape()).then_some(())?;
        let flags = own
            .map_or(real_flags(lengths, index), |(padded, count)| filled(index, padded - axis, count, 0.0));
        let Padded { values, count } = true_places(flags);
        let merged = [&shape[..axis], &[index.size()], &shape[indexed.end..]].concat();
        return Made::padded(vec![pick(x.reshape(&merged), axis, values)], count);
    }
    let count = lengths.padding(index).map(|(_, count)| count);
    (index.rank() == 1 && (count.is_some() || own.is_some())).then_some(())?;
    let places = real_flags(lengths, index).cast(DType::I64);
    let end = own.map_or_else(|| args.builder.scalar(DType::I64, length(x, axis) as f64), |(_, count)| count);
    let places = places.compare(Comparison::Lt, 0.0).select(places + end, places);
    Some(Made { results: vec![pick(x, axis, places)], count })
}

/// For each axis, the indices of the elements that are not zero; and their number.
fn nonzero<'b>(args: &Args<'_, 'b>, lengths: &Lengths<'b>) -> Option<(Vec<Val<'b>>, Val<'b>)> {
    let x = args.input().ok().filter(|&x| !args.known.contains(x) && x.size() > 0)?;
    let (Padded { values, count }, shape) = (true_places(real_flags(lengths, x)), x.shape());
    let indices = |axis: usize| {
        let rows = values.binary(BinaryOp::FloorDiv, product(&shape[axis + 1..]) as f64);
        rows.binary(BinaryOp::Remainder, shape[axis] as f64)
    };
    Some(((0..shape.len()).map(indices).collect(), count))
}

fn nms<'b>(args: &Args<'_, 'b>, lengths: &Lengths<'b>) -> Option<Made<'b>> {
    let [boxes, scores] = ["dets", "scores"].map(|name| args.get::<Val<'b>>(name).ok());
    let (boxes, scores) = (boxes?, scores.filter(|scores| scores.rank() == 1)?);
    let count = lengths.padding(scores).or(lengths.padding(boxes)).map(|(_, count)| count);
    let candidates = count.map(|count| scores.real_rows(0, count));
    let kept = suppress(boxes, scores, candidates, args.get("iou_threshold").ok()?, scores.size());
    Made::padded(vec![kept.values], kept.count)
}

/// Padding is sorted last, since equal elements keep their order. `most` bounds a `k` that the data decides.
fn sort<'b>(
    args: &Args<'_, 'b>,
    lengths: &Lengths<'b>,
    operator: &str,
    most: Option<usize>,
) -> Option<Made<'b>> {
    let x = args.input().ok()?;
    let (axis, count) = lengths.padding(x).filter(|&(axis, _)| args.axis("dim", -1, x.rank()) == Ok(axis))?;
    let (descending, kept, count) = match operator {
        "topk" => {
            let kept = if args.is_computed("k") { most } else { args.get("k").ok() };
            (args.or("largest", true).ok()?, kept, args.cast("k", DType::I64).ok()?)
        }
        _ => (args.or("descending", false).ok()?, None, count),
    };
    let (_, real) = lengths.padding(x)?;
    let last = match (descending, x.dtype().is_float()) {
        (true, _) => f64::NEG_INFINITY,
        (false, true) => f64::NAN,
        (false, false) => f64::INFINITY,
    };
    let kept = kept.unwrap_or(usize::MAX).min(length(x, axis));
    let places = in_order(Rows::along(filled(x, axis, real, last), axis), 0..kept, descending).ok()?[1];
    Made::padded(
        if operator == "argsort" { vec![places] } else { vec![x.gather(axis, places), places] },
        count,
    )
}

fn cat<'b>(args: &Args<'_, 'b>, lengths: &Lengths<'b>) -> Option<Made<'b>> {
    let parts = args.get::<Vec<Val<'b>>>("tensors").ok()?;
    let axis = args.axis("dim", 0, parts.first()?.rank()).ok()?;
    parts
        .iter()
        .filter_map(|&part| lengths.padding(part))
        .map(|it| it.0)
        .all_equal_value()
        .ok()
        .filter(|&it| it == axis)?;
    let real = |&part: &Val<'b>| {
        let rows = length(part, axis);
        match lengths.padding(part) {
            Some((_, count)) => part.real_rows(axis, count).reshape(&[rows]),
            None => args.builder.scalar(DType::Bool, 1.0).broadcast_to(&[rows]),
        }
    };
    let Padded { values, count } = true_places(joined(&parts.iter().map(real).collect_vec(), 0)?);
    let whole = joined(&parts.iter().map(|part| part.cast(args.result_dtype())).collect_vec(), axis)?;
    Made::padded(vec![pick(whole, axis, values)], count)
}

/// The first rows, one of them, or their number.
fn prefix<'b>(args: &Args<'_, 'b>, lengths: &Lengths<'b>, operator: &str) -> Option<Made<'b>> {
    let x = args.input().ok()?;
    let (axis, count) = lengths.padding(x)?;
    if operator == "sym_numel" {
        return Made::fixed(count * (x.size() / length(x, axis).max(1)) as f64);
    }
    (args.axis("dim", 0, x.rank()) == Ok(axis)).then_some(())?;
    match operator {
        "sym_size" => Made::fixed(count),
        "select" => {
            Made::fixed(x.slice(axis, Span::new(args.get("index").ok()?, 1)).reshape(&args.shape().ok()?))
        }
        _ => {
            (args.or("start", 0i64) == Ok(0) && args.or("step", 1i64) == Ok(1)).then_some(())?;
            let most = usize::try_from(args.or("end", i64::MAX).ok()?).ok()?.min(length(x, axis));
            // `Lengths::declared` has put a reshape around the places that a suppression gave.
            if let (1, Op::Reshape(_), &[values]) = (x.rank(), x.op(), &x.operands()[..])
                && values.shape() == x.shape()
            {
                let first = Padded { values, count }.first(most);
                return Made::padded(vec![first.values], first.count);
            }
            Made::padded(vec![x.slice(axis, Span::new(0, most))], count.min(most as f64))
        }
    }
}
