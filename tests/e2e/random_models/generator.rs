//! Small random models, in the core IR's text form. They know nothing of any NPU's limits.

use std::fmt;

use fastrand::Rng;
use graph::{DType, Graph, Tensor, Type};
use itertools::Itertools;

const MOST_ELEMENTS: usize = 12_000;
/// One model in this many is large enough for axes, alone or merged, to pass 16 bits.
const LARGE_EVERY: u64 = 50;
/// Every index input stays below this, and every indexed axis is at least as long.
const INDICES: usize = 3;

/// A chain of layers. Some take a second operand: an earlier result, a constant or another input.
#[derive(Clone)]
pub struct Model {
    rng: Rng,
    lines: Vec<String>,
    /// Each layer's result, with its type.
    results: Vec<(String, Type)>,
    /// Of the last layer's result. A model is of floats or of integers throughout.
    dtype: DType,
    output: String,
    /// Results on the way that the model returns too.
    taps: Vec<String>,
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\noutput {} {}", self.lines.join("\n"), self.output, self.taps.join(" "))
    }
}

/// The types of integer models. Indices are int64.
const INTEGERS: [DType; 5] = [DType::U8, DType::I8, DType::I16, DType::I32, DType::I32];

/// As the text form writes a list.
fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    format!("[{}]", items.into_iter().join(","))
}

impl Model {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let dtype = if rng.u8(..4) == 0 { INTEGERS[rng.usize(..INTEGERS.len())] } else { DType::F32 };
        let mut model =
            Self { rng, lines: vec![], results: vec![], dtype, output: String::new(), taps: vec![] };
        let shape = if seed % LARGE_EVERY == 13 { model.large_shape() } else { model.input_shape() };
        let most = MOST_ELEMENTS.max(3 * shape.iter().product::<usize>());
        model.output = model.define(format!("input {dtype}{}", list(&shape)));
        model.results.push((model.output.clone(), Type { dtype, shape }));
        let layers = model.rng.usize(2..=6);
        while model.results.len() <= layers {
            // A layer that does not suit the shape is drawn again.
            let mut next = model.clone();
            let (x, Type { shape, .. }) = model.results[model.results.len() - 1].clone();
            let layer =
                if dtype.is_float() { next.layer(&x, &shape) } else { next.integer_layer(&x, &shape) };
            next.output = next.define(layer);
            let parsed = next.to_string().parse::<Graph>().ok();
            let ty = parsed.map(|graph| graph[graph.outputs[0].value].ty.clone());
            model.rng = next.rng.clone();
            if let Some(ty) = ty.filter(|ty| (2..=most).contains(&ty.size()) && ty.rank() <= 6) {
                next.dtype = ty.dtype;
                next.results.push((next.output.clone(), ty));
                model = next;
                model.sometimes_return(&x);
            }
        }
        let (x, Type { shape, .. }) = model.results[layers].clone();
        let axis = model.axis(&shape);
        model.output = match model.rng.u8(..20) {
            0 => model.define(format!("arg_max {x} axis={axis}")),
            1 => model.mask(&x, &shape),
            _ => x,
        };
        model
    }

    pub fn graph(&self) -> Graph {
        self.to_string().parse().unwrap()
    }

    pub fn samples(&self, count: usize) -> Vec<Vec<Tensor>> {
        let (graph, mut rng) = (self.graph(), self.rng.clone());
        let mut input = |port: &graph::Port| {
            let ty = &graph[port.value].ty;
            let values = match ty.dtype {
                DType::F32 => {
                    return Tensor::floats(
                        &ty.shape,
                        (0..ty.size()).map(|_| rng.f32() * 4.0 - 2.0).collect(),
                    );
                }
                DType::Bool => 0..2,
                DType::I64 => 0..INDICES as i64,
                // A narrower type keeps the low bits, and so is used in full.
                _ => -(1 << 15)..1 << 15,
            };
            Tensor::ints(&ty.shape, (0..ty.size()).map(|_| rng.i64(values.clone())).collect()).cast(ty.dtype)
        };
        (0..count).map(|_| graph.inputs.iter().map(&mut input).collect()).collect()
    }

    fn input_shape(&mut self) -> Vec<usize> {
        let rank = self.pick([1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5, 6]);
        let mut shape =
            (0..rank).map(|_| self.rng.usize(1..=[200, 60, 24, 18, 8, 5][rank - 1])).collect_vec();
        if rank > 2 {
            shape[0] = self.pick([1, 1, 1, 2, 3]);
        }
        shape[rank - 1] += 1;
        shape
    }

    fn large_shape(&mut self) -> Vec<usize> {
        let shapes: [&[usize]; 6] = [
            &[1, 70_000],
            &[1, 70_000, 2],
            &[1, 270, 270, 2],
            &[1, 2, 270, 270],
            &[2, 2, 200, 200],
            &[300, 300],
        ];
        self.pick(shapes).to_vec()
    }

    fn define(&mut self, expression: String) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("{name} = {expression}"));
        name
    }

    fn sometimes_return(&mut self, name: &str) {
        if self.rng.u8(..10) == 0 {
            self.taps.push(name.to_owned());
        }
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn axis(&mut self, shape: &[usize]) -> usize {
        self.rng.usize(..shape.len())
    }

    /// At least one.
    fn axes(&mut self, shape: &[usize]) -> String {
        let axis = self.axis(shape);
        list((0..shape.len()).filter(|&other| other == axis || self.rng.u8(..3) == 0))
    }

    /// `shape`, with some axes cut to 1.
    fn broadcasting(&mut self, shape: &[usize]) -> Vec<usize> {
        let whole = self.rng.bool();
        shape.iter().map(|&length| if whole || self.rng.bool() { length } else { 1 }).collect()
    }

    fn constant(&mut self, shape: &[usize], [low, high]: [i32; 2]) -> String {
        self.define(format!("constant {}{} ... range=[{low},{high}]", self.dtype, list(shape)))
    }

    /// A tensor of the model's type, and of exactly this shape.
    fn operand(&mut self, shape: &[usize]) -> String {
        let earlier =
            self.results.iter().rev().skip(1).find(|(_, ty)| ty.shape == shape && ty.dtype == self.dtype);
        match (earlier, self.rng.bool()) {
            (Some((name, _)), _) => name.clone(),
            (None, true) => self.constant(shape, if self.dtype.is_float() { [-1, 1] } else { [0, 100] }),
            (None, false) => self.define(format!("input {}{}", self.dtype, list(shape))),
        }
    }

    /// A tensor that broadcasts to `shape`, with its elements between two bounds.
    fn bounded(&mut self, shape: &[usize], [low, high]: [i32; 2]) -> String {
        let ones = vec![1; shape.len()];
        if self.rng.bool() {
            return self.constant(&ones, [low, high]);
        }
        [("max", low), ("min", high)].into_iter().fold(self.partner(shape), |x, (op, bound)| {
            let bound = self.constant(&ones, [bound; 2]);
            self.define(format!("{op} {x} {bound}"))
        })
    }

    /// A tensor of the model's type that broadcasts to `shape`.
    fn partner(&mut self, shape: &[usize]) -> String {
        let shape = self.broadcasting(shape);
        self.operand(&shape)
    }

    fn mask(&mut self, x: &str, shape: &[usize]) -> String {
        let expression = match self.rng.u8(..6) {
            3 => format!(
                "scan {} {} axis={}",
                self.comparison(x, shape),
                self.pick(["max", "min"]),
                self.axis(shape)
            ),
            0 => format!("input bool{}", list(self.broadcasting(shape))),
            1 => format!(
                "{} {} {}",
                self.pick(["and", "or", "xor"]),
                self.comparison(x, shape),
                self.mask(x, shape)
            ),
            2 => format!(
                "reduce {} {} [{}]",
                self.comparison(x, shape),
                self.pick(["max", "min"]),
                self.axis(shape)
            ),
            _ => return self.comparison(x, shape),
        };
        self.define(expression)
    }

    fn comparison(&mut self, x: &str, shape: &[usize]) -> String {
        let expression = format!("{} {x} {}", self.pick(["lt", "le", "gt", "ge"]), self.partner(shape));
        self.define(expression)
    }

    /// Indices below [`INDICES`]: an input, or integer arithmetic on one.
    fn indices(&mut self, shape: &[usize]) -> String {
        let ids = self.define(format!("input i64{}", list(shape)));
        let two = self.define(format!("constant i64{} [2]", list(shape.iter().map(|_| 1))));
        match self.pick(["", "", "remainder", "floor_div", "and", "min"]) {
            "" => ids,
            op => self.define(format!("{op} {ids} {two}")),
        }
    }

    fn layer(&mut self, x: &str, shape: &[usize]) -> String {
        let axis = self.axis(shape);
        match self.rng.u8(..35) {
            0..7 => self.convolution(x, shape),
            7..10 => self.pool(x, shape),
            10..12 => self.resize(x, shape),
            12..14 => {
                let names = ["tanh", "sigmoid", "gelu", "hardswish", "abs", "silu", "sin"];
                format!("{} {x}", self.pick(names))
            }
            14 => format!("clamp {x} min=0 max=6"),
            15..18 => format!(
                "{} {x} {}",
                self.pick(["add", "add", "sub", "mul", "min", "max"]),
                self.partner(shape)
            ),
            18..20 => self.selection(x, shape),
            20..22 => format!("reduce {x} {} {}", self.pick(["mean", "sum", "max", "min"]), self.axes(shape)),
            22 if self.rng.bool() => format!("softmax {x} axis={axis} log={}", self.rng.u8(..4) == 0),
            22 => format!("softmax {x} {} axis={axis} empty_row=zeros", self.mask(x, shape)),
            23 => format!("normalize {x} [{axis}] centered={}", self.rng.bool()),
            24 => {
                let mut other = self.broadcasting(&shape[..shape.len().saturating_sub(2)]);
                other.extend([shape[shape.len() - 1], self.rng.usize(1..20)]);
                format!("mat_mul {x} {}", self.operand(&other))
            }
            25 if shape[axis] < 40 => format!("scan {x} {} axis={axis}", self.pick(["sum", "max"])),
            26 if shape[axis] >= INDICES => self.indexing(x, shape, axis),
            27 => format!("div {x} {}", self.bounded(shape, [1, 3])),
            28 => format!("{} {x} {}", self.pick(["floor_div", "remainder"]), self.bounded(shape, [1, 3])),
            29 => format!("cast {} f32", self.define(format!("cast {x} i32"))),
            _ => self.movement(x, shape, axis),
        }
    }

    fn integer_layer(&mut self, x: &str, shape: &[usize]) -> String {
        let axis = self.axis(shape);
        match self.rng.u8(..16) {
            0..3 => format!("{} {x} {}", self.pick(["add", "sub", "min", "max"]), self.partner(shape)),
            3 => format!("mul {x} {}", self.bounded(shape, [0, 20])),
            4 => format!("{} {x} {}", self.pick(["and", "or", "xor"]), self.partner(shape)),
            5..7 => {
                format!("{} {x} {}", self.pick(["shift_left", "shift_right"]), self.bounded(shape, [0, 7]))
            }
            7 => {
                let op = self.pick(["floor_div", "trunc_div", "remainder", "fmod"]);
                format!("{op} {x} {}", self.bounded(shape, [1, 50]))
            }
            8..10 => format!("cast {x} {}", self.pick(INTEGERS)),
            10 => self.selection(x, shape),
            11 => format!("reduce {x} {} {}", self.pick(["sum", "max", "min"]), self.axes(shape)),
            12 if shape[axis] < 40 => format!("scan {x} {} axis={axis}", self.pick(["sum", "min"])),
            13 if shape[axis] >= INDICES => self.indexing(x, shape, axis),
            _ => self.movement(x, shape, axis),
        }
    }

    fn selection(&mut self, x: &str, shape: &[usize]) -> String {
        let mask = self.mask(x, shape);
        self.sometimes_return(&mask);
        format!("select {mask} {x} {}", self.partner(shape))
    }

    /// The kernel, and the rest of a window in the text form's words.
    fn window(&mut self, axes: usize, dilations: bool) -> (Vec<usize>, String) {
        let kernel = (0..axes).map(|_| self.pick([1, 1, 2, 3, 3, 3, 4, 5, 7, 9, 11])).collect_vec();
        let tiling = self.rng.u8(..5) == 0;
        let mut each =
            |choose: &dyn Fn(&mut Self, usize) -> String| list(kernel.iter().map(|&size| choose(self, size)));
        let stride = each(&|model, size| {
            if tiling { size } else { model.pick([1, 1, 1, 2, 2, 3, 4, 5, 8]) }.to_string()
        });
        let dilation = each(&|model, _| {
            if dilations && !tiling { model.pick([1, 1, 1, 1, 2, 3, 5]) } else { 1 }.to_string()
        });
        let pad = each(&|model, size| {
            list([(); 2].map(|()| if tiling { 0 } else { model.rng.usize(..=size / 2) }))
        });
        (kernel, format!("stride={stride} dilation={dilation} pad={pad}"))
    }

    fn spatial_axes(&mut self, shape: &[usize]) -> usize {
        self.pick([1, 2, 2, 2, 3]).min(shape.len() - 1)
    }

    fn convolution(&mut self, x: &str, shape: &[usize]) -> String {
        let axes = if self.rng.u8(..4) == 0 { 0 } else { self.spatial_axes(shape) };
        let (kernel, window) = self.window(axes, true);
        let channels = shape[shape.len() - 1];
        let groups = if axes == 0 || channels > 24 { 1 } else { self.pick([1, 1, 1, 2, channels, channels]) };
        let outputs = groups * self.rng.usize(1..=(16 / groups).max(1));
        let weights = list([&[outputs], &kernel[..], &[channels / groups]].concat());
        let weights = match self.rng.u8(..12) {
            0 => self.define(format!("input f32{weights}")),
            _ => self.define(format!("constant f32{weights} ... range=[-0.4,0.4]")),
        };
        let bias = self.define(format!("constant f32[{outputs}] ..."));
        format!("convolution {x} {weights} {bias} {window} groups={groups}")
    }

    fn pool(&mut self, x: &str, shape: &[usize]) -> String {
        let (kind, axes) = (self.pick(["max", "average"]), self.spatial_axes(shape).max(1));
        let dilations = kind == "max" && self.rng.u8(..4) == 0;
        let (kernel, window) = self.window(axes, dilations);
        format!("pool {x} {kind} kernel={} {window}", list(kernel))
    }

    fn resize(&mut self, x: &str, shape: &[usize]) -> String {
        let lengths = &shape[shape.len() - 1 - self.spatial_axes(shape)..shape.len() - 1];
        let factor = self.pick([0, 0, 2, 2, 3, 4]);
        let size =
            lengths.iter().map(|length| if factor == 0 { self.rng.usize(1..30) } else { length * factor });
        let size = list(size);
        format!(
            "resize {x} {} size={size} align={}",
            self.pick(["nearest", "linear"]),
            self.pick(["edge", "index"])
        )
    }

    fn indexing(&mut self, x: &str, shape: &[usize], axis: usize) -> String {
        let mut places = self.broadcasting(shape);
        if self.rng.bool() {
            places[axis] = self.rng.usize(1..9);
            return format!("gather {x} {} axis={axis}", self.indices(&places));
        }
        let mut updates = shape.to_vec();
        (places[axis], updates[axis]) = (1, 1);
        format!("scatter {x} {} {} axis={axis}", self.indices(&places), self.operand(&updates))
    }

    fn movement(&mut self, x: &str, shape: &[usize], axis: usize) -> String {
        let mut changed = shape.to_vec();
        match self.rng.u8(..9) {
            0..2 => {
                let mut order = (0..shape.len()).collect_vec();
                self.rng.shuffle(&mut order);
                format!("permute {x} {}", list(order))
            }
            2 => {
                let merged = changed.remove(axis);
                changed.last_mut().into_iter().for_each(|last| *last *= merged);
                format!("reshape {x} {}", list(changed))
            }
            3 => {
                let part = (2..=4).rfind(|&part| shape[axis].is_multiple_of(part)).unwrap_or(1);
                changed.splice(axis..=axis, [shape[axis] / part, part]);
                format!("reshape {x} {}", list(changed))
            }
            4 => {
                let span = |length: &usize| {
                    format!("{}:{length}:{}", self.rng.usize(..length.div_ceil(2)), self.pick([1, 1, 2, 3]))
                };
                format!("slice {x} {}", list(shape.iter().map(span)))
            }
            5 => format!(
                "pad {x} {}",
                list(shape.iter().map(|_| list([(); 2].map(|()| self.pick([0, 0, 1, 2])))))
            ),
            6 => format!("tile {x} {}", list(shape.iter().map(|_| self.pick([1, 1, 2, 3])))),
            7 => format!("reverse {x} axis={axis}"),
            _ => {
                changed[axis] = self.pick([shape[axis], 1, 5]);
                format!("concat {x} {} axis={axis}", self.operand(&changed))
            }
        }
    }
}
