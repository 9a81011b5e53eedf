//! Faults in the calibration data itself, each blamed on its input and its sample.

use graph::masks::HUGE;
use graph::{Cause, Diagnostic, Graph, Port, Tensor};
use itertools::Itertools;

/// A sample is wild if it reaches this many times as far as the ordinary ones, which costs those two bits.
const WILD_RATIO: f32 = 4.0;
/// The peaks of small inputs, and of few samples, differ more by chance.
const WILD_RATIO_AMONG_FEW: f32 = 16.0;
const FEW_SAMPLES: usize = 8;
const FEW_ELEMENTS: usize = 16;
/// Where more than one sample in so many is loud, that is the nature of the data.
const RARE: usize = 16;

/// One input in one sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct Glance {
    sample: usize,
    /// The largest magnitude that does not stand for infinity.
    peak: f32,
    is_infinite: bool,
    /// Whether the float model's outputs were all finite.
    ends_well: bool,
    is_uniform: bool,
    fingerprint: u64,
}

impl Glance {
    pub(super) fn of(sample: usize, input: &Tensor, outputs: &[Tensor]) -> Self {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let floats = input.as_floats().unwrap_or_default();
        let is_infinite = floats.iter().any(|x| x.abs() > HUGE as f32);
        Self {
            sample,
            peak: floats.iter().map(|x| x.abs()).filter(|&x| x <= HUGE as f32).fold(0.0, f32::max),
            is_infinite,
            ends_well: !is_infinite || outputs.iter().flat_map(Tensor::values).all(|x| x.abs() <= HUGE),
            is_uniform: input.uniform().is_some(),
            fingerprint: input
                .values()
                .fold(0, |hash: u64, x| (hash.rotate_left(29) ^ x.to_bits()).wrapping_mul(FNV_PRIME)),
        }
    }

    pub(super) fn is_infinite(self) -> bool {
        self.is_infinite
    }
}

/// What is wrong with the data.
pub(crate) struct DataFaults {
    pub warnings: Vec<Diagnostic>,
    /// Whether an input is blamed for infinities, so that the layers after it need not be.
    pub blames_infinity: bool,
}

/// `samples` has a glance at each input for each sample, in any order. `is_read` says whether anything reads
/// an input.
pub(super) fn faults(
    graph: &Graph,
    mut samples: Vec<Vec<Glance>>,
    is_read: impl Fn(&Port) -> bool,
) -> DataFaults {
    samples.sort_by_key(|glances| glances.first().map(|glance| glance.sample));
    let inputs = graph.inputs.iter().enumerate().filter(|(_, port)| is_read(port));
    let column = |place: usize| samples.iter().map(|glances| glances[place]).collect();
    let inputs = inputs.map(|(place, port)| Input { graph, port, glances: column(place) }).collect_vec();
    // One input that never changes is ordinary beside others, as a mask or a position is.
    let nothing_varies = inputs.iter().all(Input::is_constant);
    let fault = |input: &Input<'_>| {
        let constant = || nothing_varies.then(|| input.guess("is the same in every calibration sample"));
        [input.infinite(), input.wild(), input.silent().or_else(constant)]
    };
    DataFaults {
        warnings: inputs.iter().flat_map(fault).flatten().collect(),
        blames_infinity: inputs.iter().any(|input| input.infinite().is_some()),
    }
}

struct Input<'a> {
    graph: &'a Graph,
    port: &'a Port,
    glances: Vec<Glance>,
}

impl Input<'_> {
    fn finding(&self, problem: String) -> Diagnostic {
        Diagnostic::new(&self.graph[self.port.value].origin, problem).caused_by(Cause::BadInput)
    }

    fn guess(&self, problem: &str) -> Diagnostic {
        self.finding(format!("{problem}, so its range is a guess"))
            .help("calibrate with inputs like those that the model will meet")
    }

    fn is_constant(&self) -> bool {
        match self.glances[..] {
            [only] => only.is_uniform,
            _ => self.glances.iter().map(|glance| glance.fingerprint).all_equal(),
        }
    }

    fn silent(&self) -> Option<Diagnostic> {
        let is_float = self.graph[self.port.value].ty.dtype.is_float();
        (is_float && self.glances.iter().all(|glance| glance.peak == 0.0 && !glance.is_infinite))
            .then(|| self.guess("is zero in every calibration sample"))
    }

    /// A mask is infinite on purpose: it has only zeros besides, or is so in most samples, and the outputs are finite.
    fn infinite(&self) -> Option<Diagnostic> {
        let infinite = self.glances.iter().filter(|glance| glance.is_infinite).collect_vec();
        let is_usual = 2 * infinite.len() > self.glances.len();
        let faulty =
            infinite.into_iter().filter(|glance| !glance.ends_well || !is_usual && glance.peak > 0.0);
        let samples = named(faulty.map(|glance| glance.sample))?;
        Some(
            self.finding(format!("is infinite in calibration {samples}"))
                .limit("a quantized value is finite")
                .help("mend that data, or leave it out; if it marks places, pass those as a bool mask"),
        )
    }

    fn wild(&self) -> Option<Diagnostic> {
        let (count, size) = (self.glances.len(), self.graph[self.port.value].ty.size());
        let ratio =
            if count < FEW_SAMPLES || size < FEW_ELEMENTS { WILD_RATIO_AMONG_FEW } else { WILD_RATIO };
        let loudest = self.glances.iter().sorted_by(|a, b| b.peak.total_cmp(&a.peak)).collect_vec();
        let mut steps = loudest.windows(2).take(count.div_ceil(RARE));
        let wild = 1 + steps.rposition(|pair| pair[1].peak > 0.0 && pair[0].peak > ratio * pair[1].peak)?;
        let samples = named(loudest[..wild].iter().map(|glance| glance.sample).sorted())?;
        let [peak, ordinary] = [0, wild].map(|place| loudest[place].peak);
        Some(
            self.finding(format!(
                "reaches a magnitude of {peak} in calibration {samples}, and only {ordinary} in the others"
            ))
            .limit("ranges cover the calibration data, so ordinary inputs are left with few steps")
            .help("mend that data, or leave it out, unless the model must take such values"),
        )
    }
}

/// The first few; `None` if there are none.
fn named(samples: impl Iterator<Item = usize>) -> Option<String> {
    const MOST_NAMED: usize = 4;
    let samples = samples.collect_vec();
    let first = samples.iter().take(MOST_NAMED).join(", ");
    match samples.len() {
        0 => None,
        1 => Some(format!("sample {first}")),
        2..=MOST_NAMED => Some(format!("samples {first}")),
        count => Some(format!("samples {first} and {} more", count - MOST_NAMED)),
    }
}
