//! Which layers stop a model, and the flags that get around them.

use std::path::Path;

use graph::{Diagnostic, Graph, Op};
use itertools::Itertools;
use passes::Cut;
use quant::Plan;

use super::front::import;
use super::{Run, compile};
use crate::error::{Error, Result};
use crate::split::Split;
use crate::{Options, quantization};

/// Those that were not imported, and those that the lowering refuses in a dry run.
pub(super) fn blocking_layers(
    graph: &Graph,
    split: Option<&Split>,
    is_integer: bool,
    options: &Options,
) -> Result<Vec<Diagnostic>> {
    let on_cpu = |id| split.is_some_and(|split| split.placement.reasons[id].is_some());
    let unimported = graph.nodes().filter_map(|(id, node)| match &node.op {
        Op::Opaque(_, refusal) if on_cpu(id) => Some((**refusal).clone()),
        _ => None,
    });
    let npu = split.map_or(graph, |split| &split.npu);
    let plan = if is_integer { quantization::made_up(npu, options)?.plan } else { Plan::float(npu) };
    let refused = lower::lower(npu, &plan, &options.target.0, &options.trace)
        .err()
        .filter(|_| npu.leaving().next().is_some());
    Ok(unimported.chain(refused.into_iter().flatten()).unique_by(ToString::to_string).collect())
}

/// With the flags that get around the refused layers. Each has been tried in a dry run.
pub(super) fn refusal(model: &Path, refusals: Vec<Diagnostic>, options: &Options, run: Run) -> Error {
    if run == Run::Trial {
        return Error::about_layers(refusals);
    }
    let quiet = Options { trace: Default::default(), plan: None, ..options.clone() };
    let lowers = |options: &Options| compile(model, options, Run::Trial).is_ok();
    let auto = Options { cpu: [&options.cpu[..], &["auto".to_owned()]].concat(), ..quiet.clone() };
    let cpu_helps = options.target.0.accelerator().is_some() && !options.cpu_choice().auto && lowers(&auto);
    let cpu = cpu_helps.then(|| "or let the CPU run what the NPU cannot, with --cpu auto".to_owned());

    // Cuts go by the user's layers, some of which the passes have merged.
    let cut = import(model, &quiet).ok().and_then(|(whole, _)| passes::suggest_cut(&whole.graph, &refusals));
    let cut = cut.and_then(|Cut { first, last }| {
        let ends = [("before", "inputs", &first), ("after", "outputs", &last)];
        let ends = ends.iter().filter(|(.., names)| !names.is_empty());
        let flags: Vec<_> =
            ends.clone().map(|(_, flag, names)| list_flag(flag, names)).collect::<Option<_>>()?;
        let (parts, flags) = (ends.map(|(part, ..)| part).join(" and "), flags.join(" "));
        let or_given =
            |names: Vec<String>, given: &Vec<_>| if names.is_empty() { given.clone() } else { names };
        let (inputs, outputs) = (or_given(first, &options.inputs), or_given(last, &options.outputs));
        lowers(&Options { inputs, outputs, calibration: None, ..quiet })
            .then(|| format!("or run what comes {parts} the network on the CPU, and cut it off with {flags}"))
    });
    cpu.into_iter().chain(cut).fold(Error::about_layers(refusals), Error::help)
}

/// As it is typed in a shell. `None` if a name has the comma that parts the list.
fn list_flag(flag: &str, names: &[String]) -> Option<String> {
    let quoted = names.iter().map(|name| shlex::try_quote(name).ok().filter(|_| !name.contains(',')));
    Some(format!("--{flag} {}", quoted.collect::<Option<Vec<_>>>()?.join(",")))
}
