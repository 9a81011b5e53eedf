//! The loops that store each operator's result. They take the interpreter's steps, in its precision.

use graph::{
    BinaryOp, DType, EmptyRow, Interpolation, Node, Op, PoolKind, Reduction, Routine, Sampling, Tensor, Type,
    ValueId, Window,
};
use itertools::{Itertools, izip};

use super::scalar::{self, element, float};
use super::writer::{Writer, flat};
use crate::Buffer;

/// The array that a step fills.
struct Target<'t> {
    array: String,
    node: &'t Node,
}

impl Target<'_> {
    fn at(&self, at: &[String]) -> String {
        format!("{}[{}]", self.array, flat(&self.node.ty.shape, at))
    }

    fn set(&self, at: &[String], value: &str) -> String {
        format!("{} = ({})({value});", self.at(at), element(self.node.ty.dtype).0)
    }
}

/// Writes the step that computes a value, if it needs one.
pub(super) fn store(w: &mut Writer<'_>, id: ValueId) {
    let (graph, node) = (w.graph, &w.graph[id]);
    let Some(&x) = node.operands.first().filter(|_| !w.is_inlined[id]) else { return };
    if matches!(node.op, Op::Reshape(_)) && w.homes[x].is_some() {
        w.homes[id] = w.homes[x].clone();
        return;
    }
    w.timeline.step();
    let home = w.temporary(id.to_string(), &node.ty);
    let y = &Target { array: w.using(&home, &node.ty), node };
    w.homes[id] = Some(home);
    match &node.op {
        Op::Map(_)
        | Op::Binary(_)
        | Op::Compare(_)
        | Op::Select
        | Op::Cast(_)
        | Op::FakeQuant(_)
        | Op::Permute(_)
        | Op::Slice(_)
        | Op::Pad { .. }
        | Op::Tile(_)
        | Op::Reverse { .. }
        | Op::Gather { .. } => w.for_each('i', &node.ty.shape, |w, at| {
            let value = w.formula(id, at);
            w.line(y.set(at, &value));
        }),
        Op::Reshape(_) => copy(w, x, &y.array),
        Op::Concat { axis } => {
            let mut start = 0;
            for &part in &node.operands {
                w.for_each('i', &graph[part].ty.shape, |w, at| {
                    let value = w.read(part, at);
                    w.line(y.set(&with(at, &[*axis], &[format!("({start} + {})", at[*axis])]), &value));
                });
                start += graph[part].ty.shape[*axis];
            }
        }
        Op::Scatter { axis, accumulate } => scatter(w, y, *axis, *accumulate),
        Op::Convolution { windows, groups } => convolution(w, y, windows, *groups),
        Op::MatMul => matmul(w, y),
        Op::Pool { kind, windows } => pool(w, y, *kind, windows),
        Op::Resize { interpolation, samplings } => resize(w, y, *interpolation, samplings),
        Op::Reduce { reduction, axes } => fold(w, y, *reduction, axes, false),
        Op::Scan { reduction, axis } => fold(w, y, *reduction, &[*axis], true),
        Op::ArgMax { axis } => arg_max(w, y, *axis),
        Op::Softmax { axis, log, empty_row } => softmax(w, y, *axis, *log, *empty_row),
        Op::Normalize { axes, centered, epsilon } => normalize(w, y, axes, *centered, *epsilon),
        Op::Routine(routine) => call(w, y, *routine),
        Op::Input(_) | Op::Constant(_) | Op::Opaque(..) | Op::Fourier(_) | Op::Loop(_) => {
            unreachable!("these have no operand, or are refused or opened before")
        }
    }
}

/// The buffer that holds a result. A constant is copied into one.
pub(super) fn buffer_of(w: &mut Writer<'_>, id: ValueId) -> Buffer {
    w.homes[id].as_ref().and_then(|home| home.buffer).unwrap_or_else(|| {
        w.timeline.step();
        let ty = &w.graph[id].ty;
        let home = w.temporary(format!("{id}_copy"), ty);
        let array = w.using(&home, ty);
        copy(w, id, &array);
        w.homes[id].insert(home).buffer.expect("a temporary is in the arena")
    })
}

fn copy(w: &mut Writer<'_>, x: ValueId, array: &str) {
    let ty = &w.graph[x].ty;
    w.for_each('i', &ty.shape, |w, at| {
        let value = w.read(x, at);
        w.line(format!("{array}[{}] = ({})({value});", flat(&ty.shape, at), element(ty.dtype).0));
    });
}

/// `at`, with `indices` on `axes`.
fn with(at: &[String], axes: &[usize], indices: &[String]) -> Vec<String> {
    let mut at = at.to_vec();
    izip!(axes, indices).for_each(|(&axis, index)| at[axis].clone_from(index));
    at
}

/// The rows of the first operand along some axes.
struct Rows<'r> {
    x: ValueId,
    axes: &'r [usize],
    lengths: Vec<usize>,
    start: &'r [String],
}

impl Rows<'_> {
    fn for_each(
        w: &mut Writer<'_>,
        y: &Target<'_>,
        axes: &[usize],
        inside: impl FnOnce(&mut Writer<'_>, &Rows<'_>),
    ) {
        let x = y.node.operands[0];
        let mut shape = w.graph[x].ty.shape.clone();
        let lengths = axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], 1)).collect();
        w.for_each('i', &shape, |w, start| inside(w, &Rows { x, axes, lengths, start }));
    }

    /// `statement` gets each element of the row, and its indices.
    fn each(&self, w: &mut Writer<'_>, statement: impl FnOnce(&mut Writer<'_>, &str, &[String]) -> String) {
        w.for_each('k', &self.lengths, |w, along| {
            let at = with(self.start, self.axes, along);
            let element = w.read(self.x, &at);
            let statement = statement(w, &element, &at);
            w.line(statement);
        });
    }

    fn count(&self) -> usize {
        self.lengths.iter().product()
    }
}

fn fold(w: &mut Writer<'_>, y: &Target<'_>, reduction: Reduction, axes: &[usize], keeps_each: bool) {
    let dtype = y.node.ty.dtype;
    let (op, identity) = match reduction {
        Reduction::Sum | Reduction::Mean => (BinaryOp::Add, 0.0),
        Reduction::Product => (BinaryOp::Mul, 1.0),
        Reduction::Max => (BinaryOp::Max, f64::NEG_INFINITY),
        Reduction::Min => (BinaryOp::Min, f64::INFINITY),
    };
    Rows::for_each(w, y, axes, |w, row| {
        w.line(match dtype.range() {
            Some(range) => format!(
                "int64_t total = {};",
                scalar::integer((identity as i64).clamp(*range.start(), *range.end()))
            ),
            None => format!("cpu_real total = (cpu_real){};", float(identity as f32)),
        });
        row.each(w, |_, x, at| {
            let next = match dtype.is_float() {
                true => scalar::real_binary(op, "total", &format!("(cpu_real){x}")),
                false => scalar::binary(op, DType::I64, "total", x),
            };
            if keeps_each { y.set(at, &format!("total = {next}")) } else { format!("total = {next};") }
        });
        if !keeps_each {
            let count = if reduction == Reduction::Mean { row.count() } else { 1 };
            w.line(y.set(row.start, &format!("total / {count}")));
        }
    });
}

fn arg_max(w: &mut Writer<'_>, y: &Target<'_>, axis: usize) {
    let kind = if w.graph[y.node.operands[0]].ty.dtype.is_float() { "float" } else { "int" };
    Rows::for_each(w, y, &[axis], |w, row| {
        w.line("int best = 0;");
        row.each(w, |w, x, at| {
            let best = w.read(row.x, &with(at, &[axis], &["best".to_owned()]));
            format!("best = cpu_order_{kind}({x}, {best}) > 0 ? {} : best;", at[axis])
        });
        w.line(y.set(row.start, "best"));
    });
}

fn softmax(w: &mut Writer<'_>, y: &Target<'_>, axis: usize, log: bool, empty_row: EmptyRow) {
    Rows::for_each(w, y, &[axis], |w, row| {
        w.line("float top = -INFINITY;");
        w.line("cpu_real total = 0;");
        row.each(w, |w, x, at| {
            let masked =
                y.node.operands.get(1).map(|&mask| format!("{} != 0 ? {x} : -INFINITY", w.read(mask, at)));
            format!("top = cpu_max_float(top, {} = {});", y.at(at), masked.as_deref().unwrap_or(x))
        });
        row.each(w, |_, _, at| {
            let power = format!("(float)CPU_MATH(exp)((cpu_real)({} - top))", y.at(at));
            if log {
                format!("total += (cpu_real){power};")
            } else {
                format!("total += (cpu_real)({} = {power});", y.at(at))
            }
        });
        let share = match empty_row {
            EmptyRow::Nan => f32::NAN,
            EmptyRow::Zeros => 0.0,
            EmptyRow::Uniform => (row.count() as f32).recip(),
        };
        if log {
            w.line("total = CPU_MATH(log)(total);");
        }
        row.each(w, |_, _, at| {
            let (empty, value) = match log {
                true => (share.ln(), format!("(float)((cpu_real)({} - top) - total)", y.at(at))),
                false => (share, format!("{} / (float)total", y.at(at))),
            };
            y.set(at, &format!("top == -INFINITY ? {} : {value}", float(empty)))
        });
    });
}

fn normalize(w: &mut Writer<'_>, y: &Target<'_>, axes: &[usize], centered: bool, epsilon: f64) {
    Rows::for_each(w, y, axes, |w, row| {
        w.line("cpu_real center = 0, power = 0;");
        if centered {
            row.each(w, |_, x, _| format!("center += (cpu_real){x};"));
            w.line(format!("center /= {};", row.count()));
        }
        row.each(w, |_, x, _| format!("power += ((cpu_real){x} - center) * ((cpu_real){x} - center);"));
        w.line(format!("power = 1 / CPU_MATH(sqrt)(power / {} + (cpu_real){epsilon:e});", row.count()));
        row.each(w, |_, x, at| y.set(at, &format!("((cpu_real){x} - center) * power")));
    });
}

fn scatter(w: &mut Writer<'_>, y: &Target<'_>, axis: usize, accumulate: bool) {
    let &[x, indices, updates] = &y.node.operands[..] else { unreachable!("a scatter has three operands") };
    copy(w, x, &y.array);
    w.for_each('i', &w.graph[updates].ty.shape, |w, at| {
        let (index, update) = (w.read(indices, at), w.read(updates, at));
        let to = with(at, &[axis], &[format!("cpu_place({index}, {})", y.node.ty.shape[axis])]);
        let value = if accumulate {
            scalar::binary(BinaryOp::Add, y.node.ty.dtype, &y.at(&to), &update)
        } else {
            update
        };
        w.line(y.set(&to, &value));
    });
}

fn matmul(w: &mut Writer<'_>, y: &Target<'_>) {
    let (a, b, last) = (y.node.operands[0], y.node.operands[1], y.node.ty.rank() - 1);
    w.for_each('i', &y.node.ty.shape, |w, at| {
        w.line("float total = 0;");
        w.for_each('k', &[w.graph[a].ty.shape[last]], |w, k| {
            let (a, b) = (w.read(a, &with(at, &[last], k)), w.read(b, &with(at, &[last - 1], k)));
            w.line(format!("total += {a} * {b};"));
        });
        w.line(y.set(at, "total"));
    });
}

/// `inside` gets each tap of the window at `at` that is not in the padding, and the indices that it reads.
fn for_each_tap(
    w: &mut Writer<'_>,
    y: &Target<'_>,
    at: &[String],
    windows: &[Window],
    inside: impl FnOnce(&mut Writer<'_>, &[String], &[String]),
) {
    let shape = &w.graph[y.node.operands[0]].ty.shape;
    w.for_each('k', &windows.iter().map(|window| window.kernel).collect_vec(), |w, taps| {
        let (mut read, mut within) = (at.to_vec(), vec!["1".to_owned()]);
        for (axis, tap, Window { stride, dilation, before, .. }) in
            izip!(at.len() - 1 - windows.len().., taps, windows)
        {
            read[axis] = format!("({} * {stride} + {tap} * {dilation} - {before})", at[axis]);
            within.push(format!("(unsigned){} < {}u", read[axis], shape[axis]));
        }
        w.line(format!("if ({})", within.join(" && ")));
        inside(w, taps, &read);
    });
}

fn convolution(w: &mut Writer<'_>, y: &Target<'_>, windows: &[Window], groups: usize) {
    let &[x, weight, bias] = &y.node.operands[..] else { unreachable!("a convolution has three operands") };
    let last = y.node.ty.rank() - 1;
    let (per_group, depth) = (y.node.ty.shape[last] / groups, w.graph[x].ty.shape[last] / groups);
    w.for_each('i', &y.node.ty.shape, |w, at| {
        let start = w.read(bias, &at[last..]);
        w.line(format!("float total = {start};"));
        for_each_tap(w, y, at, windows, |w, taps, read| {
            w.for_each('c', &[depth], |w, c| {
                let channel = format!("({} / {per_group} * {depth} + {})", at[last], c[0]);
                let (x, weight) = (
                    w.read(x, &with(read, &[last], &[channel])),
                    w.read(weight, &[&at[last..], taps, c].concat()),
                );
                w.line(format!("total += {x} * {weight};"));
            });
        });
        w.line(y.set(at, "total"));
    });
}

fn pool(w: &mut Writer<'_>, y: &Target<'_>, kind: PoolKind, windows: &[Window]) {
    let (start, result) = match kind {
        PoolKind::Max => ("float top = -INFINITY;", "top"),
        PoolKind::Average => ("cpu_real total = 0, count = 0;", "total / count"),
    };
    w.for_each('i', &y.node.ty.shape, |w, at| {
        w.line(start);
        for_each_tap(w, y, at, windows, |w, _, read| {
            let x = w.read(y.node.operands[0], read);
            w.line(match kind {
                PoolKind::Max => format!("    top = cpu_max_float(top, {x});"),
                PoolKind::Average => format!("    total += (cpu_real){x}, count += 1;"),
            });
        });
        w.line(y.set(at, result));
    });
}

fn resize(w: &mut Writer<'_>, y: &Target<'_>, interpolation: Interpolation, samplings: &[Sampling]) {
    /// For one axis, the tables of lower places and, if any weight is not zero, of higher places and weights.
    type Tables = (usize, String, Option<[String; 2]>);
    fn sampled(w: &mut Writer<'_>, x: ValueId, at: &[String], read: &[String], axes: &[Tables]) -> String {
        let Some(((axis, lows, blend), rest)) = axes.split_first() else { return w.read(x, read) };
        let entry = |table: &str| format!("{table}[{}]", at[*axis]);
        let mut from = |table: &str| sampled(w, x, at, &with(read, &[*axis], &[entry(table)]), rest);
        let low = from(lows);
        blend.as_ref().map_or(low.clone(), |[highs, weights]| {
            format!("cpu_blend({low}, {}, {})", from(highs), entry(weights))
        })
    }
    let (x, first) = (y.node.operands[0], y.node.ty.rank() - 1 - samplings.len());
    let tables = |(axis, sampling): (usize, &Sampling)| {
        let taps = sampling.taps(interpolation, w.graph[x].ty.shape[axis]);
        let places = |place: fn(&graph::Tap) -> usize| {
            Tensor::ints(&[taps.len()], taps.iter().map(|tap| place(tap) as i64).collect()).cast(DType::I32)
        };
        let weights = Tensor::floats(&[taps.len()], taps.iter().map(|tap| tap.weight).collect());
        let blend =
            (weights.uniform() != Some(0.0)).then(|| [w.table(&places(|tap| tap.high)), w.table(&weights)]);
        (axis, w.table(&places(|tap| tap.low)), blend)
    };
    let axes = (first..).zip(samplings).map(tables).collect_vec();
    // A table must be used even if the operand is one number.
    axes.iter()
        .flat_map(|(_, lows, blend)| blend.iter().flatten().chain([lows]))
        .for_each(|table| w.line(format!("(void){table};")));
    w.for_each('i', &y.node.ty.shape, |w, at| {
        let value = sampled(w, x, at, at, &axes);
        w.line(y.set(at, &value));
    });
}

fn call(w: &mut Writer<'_>, y: &Target<'_>, routine: Routine) {
    let arrays = y.node.operands.iter().map(|&operand| w.array(operand)).collect_vec();
    let (x, result, from, to) = (&arrays[0], &y.array, &w.graph[y.node.operands[0]].ty, &y.node.ty.shape);
    let shape = &from.shape;
    let line = match routine {
        Routine::Sort { count, descending } => {
            let (rows, width, sign) = (shape[0], shape[1], if descending { -1 } else { 1 });
            let (kind, ty) = (if from.dtype.is_float() { "float" } else { "int" }, element(from.dtype).0);
            let order = w.define(
                "order",
                "int",
                "const void *row, int a, int b",
                format!("    return cpu_order_{kind}(((const {ty} *)row)[a], ((const {ty} *)row)[b]);\n"),
            );
            format!(
                "for (int i = 0; i < {rows}; i++) cpu_sort({x} + i * {width}, {order}, {sign}, {width}, {result} + i * {count}, {count});"
            )
        }
        Routine::TruePlaces => format!("cpu_true_places({x}, {}, {result});", shape[0]),
        Routine::Suppress { overlap, count } => {
            let (order, visited) = (&arrays[1], w.graph[y.node.operands[1]].ty.size());
            format!(
                "cpu_suppress({x}, {}, {order}, {visited}, (cpu_real){overlap:e}, {result}, {count});",
                shape[0]
            )
        }
        Routine::Solve => {
            let (n, k, matrix) = (to[1], to[2], Type::new(from.dtype, &shape[1..]));
            let scratch = w.temporary(format!("{result}_scratch"), &matrix);
            let (scratch, b) = (w.using(&scratch, &matrix), &arrays[1]);
            let (matrices, sides) = (n * n, n * k);
            format!(
                "for (int i = 0; i < {}; i++) cpu_solve({x} + i * {matrices}, {b} + i * {sides}, {n}, {k}, {scratch}, {result} + i * {sides});",
                to[0]
            )
        }
        Routine::RoiAlign { size: [rows, columns], scale, samples, aligned } => {
            let (regions, each, most) =
                (&arrays[1], to[1..].iter().product::<usize>(), Routine::MOST_SAMPLES);
            let sampling =
                format!("{rows}, {columns}, {}, {samples}, {most}, {}", float(scale), u8::from(aligned));
            let image = shape.iter().join(", ");
            format!(
                "for (int i = 0; i < {}; i++) cpu_roi_align({x}, {image}, {regions} + i * 5, {sampling}, {result} + i * {each});",
                to[0]
            )
        }
    };
    w.line(line);
}
