//! Wide values and 16-bit weights: their accuracy on rows of very unlike loudness, and their bytes on each NPU.

use graph::{Graph, Interpreter, Tensor};
use itertools::{Itertools, iproduct};
use lower::{Encoding, Lowered, Target};
use passes::Pipeline;
use quant::{Data, Plan, Quantized, Quantizer, Refinement, Repr, SavedPlan, Width};
use rayon::prelude::*;
use tosa::Executor;

const NPUS: [&str; 3] = ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"];

/// Each model reads `x`, and then has `p`, its squares. The figure is its least SQNR in int16, in dB.
const MODELS: [(&str, &str, f64); 12] = [
    ("magnitude", "a = slice p [:,:,0:16] / b = slice p [:,:,16:32] / s = add a b / y = sqrt s", 73.0),
    (
        "filter bank",
        "w = constant f32[3,32] ... range=[0,1] / k = constant f32[3,1] [1,0.1,0.02] / bands = mul w k
         e = constant f32[3] 1e-9 / m = convolution p bands e / y = log m",
        68.0,
    ),
    ("rms", "m = reduce p mean [2] / y = log m", 75.0),
    ("share", "s = reduce p sum [2] / e = constant f32[1,1,1] 1e-9 / t = add s e / y = div p t", 44.0),
    (
        "signed divisor",
        "s = reduce p sum [2] / k = constant f32[1,6,1] [1,-1,2,-2,1,-1] / t = mul s k / y = div p t",
        43.0,
    ),
    (
        "variance by moments",
        "m = reduce x mean [2] / mm = mul m m / s = reduce p mean [2] / v = sub s mm / y = rsqrt v",
        56.0,
    ),
    (
        "both signs",
        "a = slice p [:,:,0:16] / b = slice p [:,:,16:32] / d = sub a b / m = abs d / r = sqrt m / y = mul r d",
        66.0,
    ),
    (
        "shifted square",
        "k = constant f32[1,1,1] 0.001 / d = sub x k / q = mul d d / s = reduce q sum [2] / y = sqrt s",
        74.0,
    ),
    (
        "joined and floored",
        "s = reduce p max [2] / c = concat p s axis=2 / f = clamp c min=1e-6 max=inf / t = reduce f sum [2] / y = log t",
        72.0,
    ),
    ("pooled", "m = pool p average kernel=[3] stride=[3] / y = sqrt m", 76.0),
    (
        "smoothed",
        "w = constant f32[32,2,1] ... range=[0,1] / e = constant f32[32] ... range=[0,1e-6]
         m = convolution p w e groups=32 pad=[[1,0]] / y = sqrt m",
        50.0,
    ),
    (
        "spectrum",
        "r = reshape x [1,192,1] / w = constant f32[4,8,1] ... / b = constant f32[4] 0
         c = convolution r w b stride=[4] / v = constant f32[4,4] ... / d = convolution c v b / q = mul d d
         s = reduce q sum [2] / y = log s",
        45.0,
    ),
];

fn model(layers: &str) -> Graph {
    parsed(&format!("x = input f32[1,6,32] / p = mul x x / {layers} / output y"))
}

fn parsed(text: &str) -> Graph {
    let graph = text.replace(" / ", "\n").parse().unwrap_or_else(|error| panic!("{text}: {error}"));
    Pipeline::default().run(graph, |_| true).unwrap().graph
}

/// Noise whose last sixth is 50 dB below its first.
fn samples(graph: &Graph, seed: u64) -> Vec<Vec<Tensor>> {
    let (ty, mut random) = (&graph[graph.inputs[0].value].ty, fastrand::Rng::with_seed(seed));
    let level = |at: usize| 10f32.powf(-0.5 * (at * 6 / ty.size()) as f32);
    let mut sample = || (0..ty.size()).map(|at| (random.f32() * 2.0 - 1.0) * level(at)).collect();
    (0..16).map(|_| vec![Tensor::floats(&ty.shape, sample())]).collect()
}

struct Build {
    quantized: Quantized,
    lowered: Lowered,
}

/// Judges a plan on the TOSA executor.
struct Executed(Target);

impl quant::Judge for Executed {
    fn run(
        &self,
        graph: &Graph,
        plan: &Plan,
        samples: &[Vec<Tensor>],
    ) -> Result<Vec<Vec<Tensor>>, quant::Error> {
        let lowered = lower::lower(graph, plan, &self.0, &Default::default()).unwrap();
        let build = Build { quantized: Quantized::plain(graph.clone(), plan.clone()), lowered };
        let output = |x| {
            Tensor::floats(
                &graph[graph.outputs[0].value].ty.shape,
                build.run(x).into_iter().map(|y| y as f32).collect(),
            )
        };
        Ok(samples.iter().map(|sample| vec![output(&sample[0])]).collect())
    }

    fn cost(&self, _: &Graph, _: &Plan) -> Result<quant::Figures, quant::Error> {
        unreachable!("these tests have no budgets")
    }
}

impl Build {
    fn new(graph: Graph, target: &str, change: impl FnOnce(&mut Quantizer<'_>)) -> Self {
        let (target, data): (Target, _) = (target.parse().unwrap(), samples(&graph, 1));
        let judge = Executed(target);
        let mut quantizer = Quantizer { judge: Some(&judge), ..Quantizer::new(&target) };
        change(&mut quantizer);
        let quantized = quantizer.quantize(graph, Data::Calibration(&data)).unwrap();
        let lowered = lower::lower(&quantized.graph, &quantized.plan, &target, &Default::default()).unwrap();
        Self { quantized, lowered }
    }

    fn of_width(layers: &str, target: &str, width: Width) -> Self {
        Self::new(model(layers), target, |quantizer| quantizer.options.activations = width)
    }

    fn has_wide_values(&self) -> bool {
        self.quantized.plan.values.iter().any(|(_, &repr)| repr == Repr::Wide)
    }

    fn codes(&self, x: &Tensor) -> Vec<tosa::Tensor> {
        let Some(Encoding::Quantized(own)) = self.lowered.inputs[0] else { panic!("the input is quantized") };
        let dtype = self.lowered.graph[self.lowered.graph.inputs()[0]].dtype;
        vec![tosa::Tensor::from_ints(dtype, x.shape(), x.values().map(|x| own.code(x).into()))]
    }

    fn run(&self, x: &Tensor) -> Vec<f64> {
        let Encoding::Quantized(own) = self.lowered.outputs[0] else { panic!("the output is quantized") };
        let outputs = Executor::new(&self.lowered.graph).unwrap().run(&self.codes(x)).unwrap();
        outputs[0].to_ints().into_iter().map(|code| own.real(code as i32)).collect()
    }

    /// On samples that calibration did not see, against results that are cut to the output's range.
    fn sqnr(&self) -> f64 {
        let (graph, mut noise, mut signal) = (&self.quantized.graph, 0.0, 0.0);
        for sample in samples(graph, 2) {
            let expected = Interpreter::new(graph).run(&sample).unwrap().remove(0);
            let Encoding::Quantized(own) = self.lowered.outputs[0] else { panic!("the output is quantized") };
            for (got, wanted) in self.run(&sample[0]).into_iter().zip_eq(expected.values()) {
                noise += (got - own.range().clamp(wanted)).powi(2);
                signal += wanted * wanted;
            }
        }
        10.0 * (signal / noise).log10()
    }

    /// One ordinary input, and those that take every sum to its worst case.
    fn hard_inputs(&self) -> Vec<Vec<tosa::Tensor>> {
        let ordinary = samples(&self.quantized.graph, 3).remove(0).remove(0);
        let ends = [-1e9, 0.0, 1e9].map(|end| Tensor::full(ordinary.dtype(), ordinary.shape(), end));
        let loud = ordinary.clone().map_floats(|values| values.iter_mut().for_each(|x| *x *= 1e3));
        [ordinary, loud].iter().chain(&ends).map(|x| self.codes(x)).collect()
    }
}

#[test]
fn quiet_rows_keep_their_digits() {
    let faults = MODELS.par_iter().filter_map(|&(name, layers, least)| {
        let build = Build::of_width(layers, "TOSA-1.0+INT+int16", Width::Int16);
        let sqnr = build.sqnr();
        println!("{name}: {sqnr:.1} dB");
        (!build.has_wide_values() || sqnr < least).then(|| format!("{name}: {sqnr:.1} dB"))
    });
    assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_npu_gives_the_executors_bytes_and_nothing_overflows() {
    let builds = iproduct!(MODELS, NPUS, [Width::Int8, Width::Int16]).collect_vec();
    let faults = builds.into_par_iter().filter_map(|((name, layers, _), npu, width)| {
        let build = Build::of_width(layers, npu, width);
        let accelerator = npu.parse::<Target>().unwrap().accelerator().unwrap();
        let fault = rig::agrees(&build.lowered.graph, accelerator, &build.hard_inputs()).err()?;
        Some(format!("{name} in {width:?} on {npu}: {fault}"))
    });
    assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_int8_root_needs_no_int16_and_is_as_good_as_its_ports() {
    for target in ["TOSA-1.0+INT", NPUS[0], NPUS[2]] {
        let build = Build::of_width(MODELS[0].1, target, Width::Int8);
        assert!(build.has_wide_values() && build.sqnr() > 36.0, "{target}: {}", build.sqnr());
    }
}

#[test]
fn silence_gives_the_logarithm_of_the_epsilon_in_every_band() {
    let layers = MODELS[1].1;
    let build = Build::new(model(layers), NPUS[2], |quantizer| {
        quantizer.options.activations = Width::Int16;
        quantizer.settings = "[[rule]]\nlayer = 'y'\nrange = [-30, 30]".parse().unwrap();
    });
    let silence = Tensor::full(graph::DType::F32, &[1, 6, 32], 0.0);
    assert!(build.run(&silence).iter().all(|y| (y - 1e-9f64.ln()).abs() < 0.02), "{:?}", build.run(&silence));
}

#[test]
fn a_rule_can_keep_squares_narrow_and_a_plan_keeps_them_wide() {
    let narrow = Build::new(model(MODELS[0].1), NPUS[2], |quantizer| {
        quantizer.settings = "[[rule]]\nlayer = '*'\nactivations = 'int8'".parse().unwrap();
    });
    assert!(!narrow.has_wide_values() && narrow.sqnr() < 30.0);

    let (layers, target): (_, Target) = (MODELS[11].1, NPUS[2].parse().unwrap());
    let build = Build::of_width(layers, NPUS[2], Width::Int8);
    let text = build.quantized.save().to_string();
    assert!(text.contains("type = \"int32\"") && text.contains("fine_codes"));
    let replay =
        |text: &str| Quantizer::new(&target).replay(model(layers), &text.parse::<SavedPlan>().unwrap());
    assert_eq!(replay(&text).unwrap().plan.weights, build.quantized.plan.weights);
    assert_eq!(replay(&text).unwrap().save().to_string(), text);
    let refusal = replay(&text.replacen("\"int16\"", "\"int32\"", 1)).unwrap_err();
    assert!(format!("{refusal:?}").contains("only squares and their sums"));
}

#[test]
fn the_search_gives_weights_16_bits_where_8_are_the_limit() {
    let text = "x = input f32[1,6,32] / w = constant f32[8,32] ... / b = constant f32[8] ... range=[0,0.1]
                y = convolution x w b / output y";
    let build = Build::new(parsed(text), NPUS[0], |quantizer| quantizer.options.min_sqnr = Some(65.0));
    assert!(
        build
            .quantized
            .decisions
            .raised
            .as_ref()
            .unwrap()
            .layers
            .contains(&("y".to_owned(), Refinement::Weights))
    );
    assert!(build.sqnr() > 65.0, "{}", build.sqnr());

    for (npu, width) in iproduct!(NPUS, [Width::Int8, Width::Int16]) {
        let build = Build::new(parsed(text), npu, |quantizer| {
            (quantizer.options.activations, quantizer.options.weight_bits) = (width, 16);
        });
        assert!(build.sqnr() > if width == Width::Int8 { 33.0 } else { 65.0 }, "{npu}: {}", build.sqnr());
        let accelerator = npu.parse::<Target>().unwrap().accelerator().unwrap();
        assert_eq!(rig::agrees(&build.lowered.graph, accelerator, &build.hard_inputs()), Ok(()));
    }
}
