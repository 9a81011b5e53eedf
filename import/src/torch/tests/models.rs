//! What the importer does once for all rows.

use expect_test::expect;
use graph::{Builder, Interpreter, Op, Port};
use itertools::Itertools;

use super::{assert_agrees, assert_close, fixture, imported, stored};
use crate::torch::formula::Symbols;
use crate::torch::refusals::{DECOMPOSABLE, missing_operator};
use crate::{ImportOptions, Imported, ReadError, import};

#[test]
fn the_quirks_of_export_give_pytorchs_answers() {
    let names = "integers writes_through_views promotions special_values empty_and_lone ports blocks weights weights_2_7 \
                 weights_2_8 ranges transformer transformer_decomposed complex_arithmetic complex_writes \
                 spectral_decomposed";
    for name in names.split_whitespace().map(|name| format!("models/{name}")) {
        assert_agrees(&name, &imported(&name));
    }
}

#[test]
fn a_write_through_view_as_real_is_refused_where_the_complex_numbers_are_read_again() {
    let graph = imported("models/write_to_pairs").graph;
    let is_refusal = |op: &Op| matches!(op, Op::Opaque(_, why) if why.problem.contains("view_as_real"));
    assert!(graph.nodes().any(|(_, node)| is_refusal(&node.op)));
}

#[test]
fn ports_are_named_as_in_the_model() {
    let graph = imported("models/ports").graph;
    let names = |ports: &[Port]| ports.iter().map(|port| &port.name).join(" ");
    assert_eq!(names(&graph.inputs), "pair_0 pair_1 unused shift");
    assert_eq!(names(&graph.outputs), "total more_0 more_1 more_2");
}

#[test]
fn tied_weights_are_held_once_and_replaced_types_are_noted() {
    let Imported { graph, notes, .. } = imported("models/weights");
    let weights = graph.nodes().filter(|(_, node)| matches!(node.op, Op::Convolution { .. }));
    let addresses =
        weights.map(|(_, node)| graph.constant(node.operands[1]).unwrap().as_floats().unwrap().as_ptr());
    assert_eq!(addresses.dedup_with_count().map(|(count, _)| count).collect_vec(), [2]);
    assert_eq!(
        notes,
        ["bfloat16", "float64"].map(|name| format!("the model's {name} tensors are read as float32"))
    );
}

#[test]
fn buffers_that_outputs_depend_on_are_state() {
    let streaming = "hidden history cache position";
    for (name, states) in
        [("streaming", streaming), ("streaming_decomposed", streaming), ("branching", "1.total")]
    {
        let name = &format!("models/{name}");
        let graph = imported(name).graph;
        assert_eq!(graph.verify(), Ok(()));
        assert_eq!(graph.states.iter().map(|state| &state.name).join(" "), states);
        let interpreter = Interpreter::new(&graph);
        let mut state = interpreter.initial_state();
        for call in 0..20 {
            let got = interpreter.call(&stored(name, "in", call), &mut state, |_, _| {}).unwrap();
            assert_close(name, &got, &stored(name, "out", call));
        }
    }
}

#[test]
fn a_write_that_reaches_another_buffer_is_refused() {
    let error = import(fixture("models/overlapping", "pt2"), &ImportOptions::default()).unwrap_err();
    expect![[r#"
        the archive holds the buffers `written` and `read`, which share memory that the model writes to
          help: give each a clone of its own"#]]
    .assert_eq(&error.to_string());
}

fn shaped(name: &str, input: &str, shape: &[usize]) -> Result<Imported, ReadError> {
    let options =
        ImportOptions { shapes: vec![(input.to_owned(), shape.to_vec())], ..ImportOptions::default() };
    import(fixture(&format!("models/{name}"), "pt2"), &options)
}

#[test]
fn dynamic_sizes_are_the_examples_or_the_chosen_ones() {
    expect![[r#"
        the input `x` has dynamic sizes, and is fixed at 2x2x9, as in the example; choose others with --shape x=2x2x9
        the input `offset` has dynamic sizes, and is fixed at 2x1, as in the example; choose others with --shape offset=2x1"#]].assert_eq(&imported("models/dynamic").notes.join("\n"));
    let graph = shaped("dynamic", "x", &[3, 2, 12]).unwrap().graph;
    let got = Interpreter::new(&graph).run(&stored("models/dynamic", "in", 0)).unwrap();
    assert_close("dynamic", &got, &stored("models/dynamic", "out", 0));
}

#[test]
fn shapes_that_the_export_rules_out_are_refused() {
    let attempts: [(_, &[_]); 5] =
        [("y", &[2]), ("x", &[2, 9]), ("x", &[2, 3, 9]), ("x", &[9, 2, 9]), ("x", &[2, 2, 3])];
    let errors = attempts.map(|(input, shape)| shaped("dynamic", input, shape).unwrap_err());
    expect![[r#"
        the input `y` cannot take that shape: the model has no such input; it has `x`, `offset`
        the input `x` cannot take that shape: it has 3 axes, not 2
        the input `x` cannot take that shape: its axis 1 was exported with the fixed size 2
          help: export the model again with an example of that shape, or with `dynamic_shapes`
        the input `x` cannot take that shape: a size of 9 is above the exported maximum, 8
        the input `x` cannot take that shape: the export relies on `(1 + (((-3) + L['x'].size()[2]) // 2)) != 1`
          help: export the model again with an example of that shape"#]].assert_eq(&errors.iter().join("\n"));
}

#[test]
fn a_branch_on_a_size_holds_however_export_recorded_it() {
    let errors = ["even_strict", "even_asserted"].map(|name| {
        assert!(shaped(name, "x", &[6]).is_ok(), "{name}");
        shaped(name, "x", &[5]).unwrap_err()
    });
    expect![[r#"
        the input `x` cannot take that shape: the export relies on `(L['flat_args'][1].size()[0] % 2) == 0`
          help: export the model again with an example of that shape
        the input `x` cannot take that shape: the export relies on an assertion that fails: Runtime assertion failed for expression Eq(Mod(s77, 2), 0) on node 'eq_1'
          help: export the model again with an example of that shape"#]].assert_eq(&errors.iter().join("\n"));
}

#[test]
fn every_needed_layer_that_cannot_be_imported_is_reported() {
    let graph = imported("models/awkward").graph;
    let refusals = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::Opaque(_, refusal) => Some(refusal.to_string()),
        _ => None,
    });
    expect![[r#"
        layer `randn_like` (aten.randn_like) draws random numbers, which TOSA has no source of
          at models.py:205: noise = torch.randn_like(x)
          help: pass the noise in as an input; if only training needs it, call model.eval() before exporting
        layer `sin` (aten.sin) works on complex numbers, which tosaic cannot do for this operator
          at models.py:206: spectrum = torch.fft.rfft(x).sin()
          help: write it with `.real` and `.imag`, and join the results with torch.complex
        layer `max_1` (aten.max) has the argument `max`, which tosaic does not support
          at models.py:208: torch.max(x, 0, out=(peaks[0], torch.zeros(3, dtype=torch.int64)))
          help: leave it at its default, and export again
        layer `fake_quantize_per_channel_affine` (aten.fake_quantize_per_channel_affine) has a fractional zero point
          at models.py:209: rounded = torch.fake_quantize_per_channel_affine(x, torch.ones(3), torch.ones(3) / 2, 0, 0, 255)
          limit: TOSA's zero points are integers
          help: round the zero points before exporting
        layer `head.0` (aten.batch_norm) was exported in training mode
          at models.py:210: return self.head(x), x[x > 0].sum(), noise, spectrum, peaks, rounded
          help: call model.eval() before exporting
        layer `head.1` (aten.dropout) was exported in training mode
          at models.py:210: return self.head(x), x[x > 0].sum(), noise, spectrum, peaks, rounded
          help: call model.eval() before exporting
        layer `head.2` (aten.linalg_inv) solves or factors a matrix, which TOSA has no operator for
          at models.py:195: return torch.linalg.inv(x)
          help: compute it before exporting if it depends on weights alone, or else outside the exported model
        layer `index` (aten.index) gives a result whose size depends on the data
          at models.py:210: return self.head(x), x[x > 0].sum(), noise, spectrum, peaks, rounded
          limit: every shape must be known when the model is compiled
          help: keep a fixed size with torch.where or torch.topk, or do this step outside the exported model"#]].assert_eq(&refusals.unique().join("\n"));
}

#[test]
fn decomposing_is_advised_only_where_it_helps() {
    let graph = imported("models/decomposable").graph;
    let advised = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::Opaque(_, why) if why.to_string().contains("run_decompositions") => Some(&why.origin.operator),
        _ => None,
    });
    assert_eq!(
        advised.unique().sorted().join(" "),
        DECOMPOSABLE.map(|name| format!("aten.{name}")).join(" ")
    );
    assert_agrees("models/decomposed", &imported("models/decomposed"));
    for name in ["cov", "lgamma", "mine::gradient"] {
        assert!(
            !missing_operator(&Builder::new(Default::default()), name)
                .to_string()
                .contains("run_decompositions")
        );
    }
}

#[test]
fn weights_on_the_meta_device_are_not_called_damage() {
    let error = import(fixture("models/on_meta_device", "pt2"), &ImportOptions::default()).unwrap_err();
    assert!(error.to_string().contains("as on the meta device"), "{error}");
}

#[test]
fn a_quantize_and_dequantize_pair_is_one_operator() {
    expect![[r#"
        x_0 = input f32[2,3]
        v1 = fake_quant x_0 scale=0.25 zero_point=3
        v2 = constant f32[2,3] [4.5,0,1.5,0,1.25,0.75]
        v3 = fake_quant v2 scale=[0.5,0.25] range=[-127,127] axis=0
        v4 = constant f32[2] 0
        v5 = convolution v1 v3 v4
        output v5
    "#]]
    .assert_eq(&imported("rows/dequantize_per_tensor").graph.to_string());
}

#[test]
fn formulas_follow_sympy_and_python() {
    let mut symbols = Symbols::default();
    symbols.define("s0", 7.0);
    symbols.define("x_0.2", 10.0);
    let value = |formula: &str| symbols.evaluate(formula);
    assert_eq!(
        value("FloorDiv(Add(Symbol('s0', positive=True, integer=True), Integer(-10)), Integer(2))"),
        Some(-2.0)
    );
    assert_eq!(value("Mul(Rational(1, 2), Max(Integer(1), Symbol('s0')))"), Some(3.5));
    assert_eq!(value("1 + (-2 + L['x'][0].size()[2]) // 3 * 2 ** 2"), Some(9.0));
    assert_eq!(value("L['x'][0].size()[2] % 4 == 0 or not 1 < 2"), Some(0.0));
    assert_eq!(value("torch.sym_max(1, math.trunc(0.25*torch.sym_float(L['x'][0].size()[2])))"), Some(2.0));
    assert_eq!(value("Add(Symbol('u0', integer=True), Integer(1))"), None);
    assert_eq!(value(&"(".repeat(100_000)), None);
}
