//! Fixing the sizes that the model was exported to leave open.

use itertools::Itertools;

use super::formula::Symbols;
use crate::ImportOptions;
use crate::torch::archive::ReadError;
use crate::torch::archive::schema::{Argument, InputSpec, Program, Recorded, TensorMeta};

/// Gives each dynamic size the value in `shapes`, or else the one that it had in the example.
pub(super) fn fix(
    program: &Program,
    options: &ImportOptions,
    notes: &mut Vec<String>,
) -> Result<Symbols, ReadError> {
    let (graph, shapes) = (&program.graph_module.graph, &options.shapes);
    // A constant has a position among the user's inputs, but no name.
    let positions = program.graph_module.signature.input_specs.iter().filter_map(|spec| match spec {
        InputSpec::User { arg } => Some(arg.names().first().copied()),
        InputSpec::Constant(_) => Some(None),
        InputSpec::Weight { .. } | InputSpec::Other(_) => None,
    });
    let names = positions.clone().flatten();
    let inputs: Vec<_> =
        names.clone().filter_map(|name| Some((name, graph.tensor_values.get(name)?))).collect();
    let numbers: Vec<_> = names.filter_map(|name| Some((name, graph.sym_int_values.get(name)?))).collect();

    options.check_names(&inputs.iter().map(|input| input.0).collect_vec())?;
    let mut symbols = Symbols::default();
    for (name, shape) in shapes {
        let refuse = |reason| ReadError::Shape { input: name.clone(), reason };
        let Some((_, meta)) = inputs.iter().find(|input| input.0 == name) else { continue };
        choose(program, meta, shape, &mut symbols).map_err(refuse)?;
    }
    let mut is_as_exported = true;
    for size in inputs.iter().flat_map(|(_, meta)| &meta.sizes).chain(numbers.iter().map(|number| number.1)) {
        if let Recorded::Formula { hint: Some(hint), .. } = size
            && let Some(example) = symbols.value(hint)
        {
            symbols.solve(size, example);
            is_as_exported &= symbols.value(size) == Some(example);
        }
    }

    for (name, meta) in inputs {
        let shape: Option<Vec<_>> = meta.sizes.iter().map(|size| symbols.size(size)).collect();
        let shape = shape.ok_or_else(|| ReadError::Damaged(format!("the input `{name}` has no size")))?;
        // The guards of a strict export go by position.
        let position = positions.clone().position(|other| other == Some(name)).unwrap_or_default();
        for (axis, &length) in shape.iter().enumerate() {
            symbols.define(&format!("{name}.{axis}"), length as f64);
            symbols.define(&format!("flat_args_{position}.{axis}"), length as f64);
        }
        if meta.sizes.iter().any(|size| matches!(size, Recorded::Formula { .. })) {
            let shape = shape.iter().join("x");
            let note = format!("the input `{name}` has dynamic sizes, and is fixed at {shape}");
            notes.push(if shapes.is_empty() {
                format!("{note}, as in the example; choose others with --shape {name}={shape}")
            } else {
                note
            });
        }
    }
    for (name, number) in numbers {
        notes.extend(
            symbols
                .value(number)
                .map(|value| format!("the number `{name}` is fixed at {value}, as in the example")),
        );
    }

    if let Some((input, _)) = shapes.first().filter(|_| !is_as_exported)
        && let Some(condition) = unmet_condition(program, &symbols)
    {
        let reason = format!(
            "the export relies on {condition}\n  help: export the model again with an example of that shape"
        );
        return Err(ReadError::Shape { input: input.clone(), reason });
    }
    Ok(symbols)
}

/// A condition on the sizes that tracing relied on, and that is not known to hold. PyTorch records each either as a
/// guard or as an assertion in the graph.
fn unmet_condition(program: &Program, symbols: &Symbols) -> Option<String> {
    let is_on_sizes = |guard: &str| guard.contains(".size()") && !guard.contains(".stride()");
    let guard = program.guards_code.iter().find_map(|guard| match symbols.evaluate(guard) {
        Some(0.0) => Some(format!("`{guard}`")),
        None if is_on_sizes(guard) => Some(format!("`{guard}`, which tosaic cannot check")),
        _ => None,
    });
    let graph = &program.graph_module.graph;
    let mut assertions = graph.nodes.iter().filter(|node| node.target.contains("._assert_scalar."));
    guard.or_else(|| {
        assertions.find_map(|node| {
            let [condition, message] = &node.inputs[..] else { return None };
            let Argument::Text(message) = &message.arg else { return None };
            let truth = symbols.value(graph.sym_bool_values.get(*condition.arg.names().first()?)?)?;
            (truth == 0.0).then(|| format!("an assertion that fails: {message}"))
        })
    })
}

/// Defines the symbols that give an input `shape`. The error is why none do.
fn choose(
    program: &Program,
    meta: &TensorMeta,
    shape: &[usize],
    symbols: &mut Symbols,
) -> Result<(), String> {
    if shape.len() != meta.sizes.len() {
        return Err(format!("it has {} axes, not {}", meta.sizes.len(), shape.len()));
    }
    for (axis, (size, &length)) in meta.sizes.iter().zip(shape).enumerate() {
        symbols.solve(size, length as f64);
        match (size, symbols.size(size)) {
            (_, Some(fixed)) if fixed == length => {}
            (Recorded::Int(fixed), _) => {
                return Err(format!(
                    "its axis {axis} was exported with the fixed size {fixed}\n  \
                     help: export the model again with an example of that shape, or with `dynamic_shapes`"
                ));
            }
            (_, Some(fixed)) => {
                return Err(format!("its axis {axis} is tied to another, which makes it {fixed}"));
            }
            (_, None) => {
                return Err(format!("its axis {axis} was exported as a formula that never gives {length}"));
            }
        }
    }
    for (symbol, range) in &program.range_constraints {
        // PyTorch records a lower bound of 2 for every size, and itself lets 1 through.
        let min = range.min_val.filter(|&min| min > 2.0).unwrap_or(1.0);
        match (symbols.get(symbol), range.max_val) {
            (Some(value), _) if value < min => {
                return Err(format!("a size of {value} is below the exported minimum, {min}"));
            }
            (Some(value), Some(max)) if value > max => {
                return Err(format!("a size of {value} is above the exported maximum, {max}"));
            }
            _ => {}
        }
    }
    Ok(())
}
