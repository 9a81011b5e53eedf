//! Telling the user what each layer costs an NPU, and where one costs far more than it seems to.

use ethos::{Detour, LayerCost};
use itertools::Itertools;

use crate::interface::{LayerCycles, Source};
use crate::program::Program;
use crate::units;

/// The share of the model's cycles or constants from which a detour is worth a note.
const LARGE_SHARE: f64 = 0.2;
/// Less than these are no burden on any board.
const FEW_CYCLES: u64 = 100_000;
const FEW_BYTES: u64 = 64 << 10;

impl Program {
    /// Adds each layer's cycles to the interface, and the notes on dear ones.
    pub(crate) fn with_costs(mut self, target: crate::Target) -> Self {
        let Some(accelerator) = target.0.accelerator() else { return self };
        let layers =
            self.code.emitted().flat_map(|part| ethos::layer_costs(&part, accelerator)).collect_vec();
        let cycles = layers.iter().map(|layer| (layer.origin.label().to_owned(), layer.cycles));
        self.interface.cycles = Some(LayerCycles::new(Source::Tosaic, cycles));
        // Layers of one kind count together, as the blocks of a transformer should.
        let kinds = layers.iter().filter_map(|layer| Some((layer.detour?, &layer.origin.operator))).unique();
        self.interface.notes.extend(kinds.filter_map(|(detour, operator)| note(&layers, detour, operator)));
        self
    }
}

fn note(all: &[LayerCost], detour: Detour, operator: &str) -> Option<String> {
    let (dear, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.detour == Some(detour) && it.origin.operator == operator);
    let cycles = dear.iter().map(|it| it.cycles).sum::<u64>();
    let share = cycles as f64 / all.iter().map(|it| it.cycles).sum::<u64>() as f64;
    let [tensor, other_tensor] =
        [&dear, &others].map(|layers| layers.iter().map(|it| it.largest_tensor).max().unwrap_or(0));
    let (added, constants) = (
        dear.iter().map(|it| it.constants[1]).sum::<u64>(),
        all.iter().map(|it| it.constants[0]).sum::<u64>(),
    );
    let burdens = [
        (cycles >= FEW_CYCLES && share >= LARGE_SHARE)
            .then(|| format!("about {} cycles ({:.0}% of all)", roughly(cycles), 100.0 * share)),
        (tensor >= FEW_BYTES && tensor > other_tensor)
            .then(|| format!("a tensor of {} (the largest)", units::bytes(tensor))),
        (added >= FEW_BYTES && added as f64 >= LARGE_SHARE * constants as f64)
            .then(|| format!("{} of constants that are no weights", units::bytes(added))),
    ];
    let burdens = Some(burdens.into_iter().flatten().join(", and ")).filter(|it| !it.is_empty())?;
    let dearest = &dear.iter().max_by_key(|it| it.cycles)?.origin;
    let subject = match dear.len() - 1 {
        0 => format!("{dearest} takes"),
        more => format!("{dearest} and {more} more like it take"),
    };
    let cause = match detour {
        Detour::ByColumns => {
            "this NPU cannot use its multipliers on two activations. An Ethos-U85 can".to_owned()
        }
        Detour::Rebuilt => {
            format!("it is built from simpler operations. `--cpu {}` runs it on the CPU", dearest.node)
        }
    };
    Some(format!("{subject} {burdens}, since {cause}"))
}

/// With the two digits that the estimate has.
fn roughly(count: u64) -> String {
    let unit = 10u64.pow(count.ilog10().saturating_sub(1));
    units::count((count + unit / 2) / unit * unit)
}
