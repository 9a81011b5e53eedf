//! Cuts, the suggestions of cuts, ports that become state, and images as bytes.

use expect_test::expect;
use graph::{DType, Diagnostic, Graph, Interpreter, Tensor};

use super::{Cut, Normalisation, cut, make_state, suggest_cut};
use crate::IoLayout;
use crate::testing::{expand, is_close, lay_out, noise, operators, simplify};

const DETECTOR: &str = "
    audio = input f32[4,4]
    anchors = input f32[4,4]
    spectrum = opaque audio f32[4,4] layer=front.stft
    level = abs spectrum layer=front
    w = constant f32[4,4] ... layer=net.stem
    stem = mat_mul level w layer=net.stem
    active = tanh stem layer=net.act
    boxes = mat_mul active w layer=net.boxes
    scores = mat_mul w active layer=net.scores
    moved = add boxes anchors
    kept = opaque moved scores f32[2] layer=nms
    output kept";

fn part(text: &str, first: &[&str], last: &[&str]) -> Result<Graph, String> {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let part = cut(&text.parse().unwrap(), &owned(first), &owned(last)).map_err(|error| error.to_string())?;
    part.verify().unwrap();
    Ok(part)
}

fn port_names(graph: &Graph) -> Vec<&str> {
    graph.inputs.iter().chain(&graph.outputs).map(|port| &*port.name).collect()
}

#[test]
fn a_suggested_cut_leaves_out_what_only_inherited_a_refusal() {
    let text = "x = input f32[1,8] \n stft = opaque x f32[1,4] \n magnitude = opaque stft f32[1,4]
                w = constant f32[4,4] ... \n y = mat_mul magnitude w \n output y";
    let graph: graph::Graph = text.parse().unwrap();
    let (_, stft) = graph.nodes().nth(1).unwrap();
    let refusal = graph::Diagnostic::new(&stft.origin, "is complex");
    let graph = graph.rewrite(|builder, id, operands| {
        let inherited = graph::Op::Opaque(graph[id].ty.clone(), refusal.clone().into());
        (graph[id].origin.node == "magnitude").then(|| builder.add(inherited, operands))
    });
    let Cut { first, last } = suggest_cut(&graph, &[refusal]).unwrap();
    assert!(!cut(&graph, &first, &last).unwrap().to_string().contains("opaque"));
}

#[test]
fn a_cut_includes_the_layers_that_it_names() {
    let middle = part(DETECTOR, &["net.stem"], &["net.scores", "boxes"]).unwrap();
    assert_eq!(operators(&middle), "mat_mul tanh mat_mul mat_mul");
    assert_eq!(port_names(&middle), ["net.stem_input", "net.scores", "boxes"]);
}

#[test]
fn a_module_brings_all_its_inputs_and_results() {
    assert_eq!(port_names(&part(DETECTOR, &["net"], &["net"]).unwrap()), ["net_input", "net_0", "net_1"]);
    assert_eq!(
        port_names(&part(DETECTOR, &["net.stem", "net.boxes"], &[]).unwrap()),
        ["anchors", "net.stem_input", "output_0"]
    );
}

#[test]
fn cutting_the_tail_keeps_the_inputs() {
    assert_eq!(port_names(&part(DETECTOR, &[], &["net.act"]).unwrap()), ["audio", "anchors", "net.act"]);
}

#[test]
fn state_stays_where_the_part_reads_it() {
    let text = "
        x = input f32[2]
        early = input f32[2]
        late = input f32[2]
        a = add x early layer=first
        b = add a late layer=second
        output b
        state early a f32[2] 0
        state late b f32[2] 1";
    let states = |graph: Graph| graph.states.into_iter().map(|state| state.name).collect::<Vec<_>>();
    assert_eq!(states(part(text, &[], &["first"]).unwrap()), ["early"]);
    assert_eq!(states(part(text, &["second"], &[]).unwrap()), ["late"]);
}

#[test]
fn wrong_names_are_explained() {
    expect![[r#"
        no layer that computes anything is named `net.box`
          help: the nearest name is `net.boxes`"#]]
    .assert_eq(&part(DETECTOR, &[], &["net.box"]).unwrap_err());
    expect![[r#"
        no output depends on `nms`, so the model cannot begin there
          help: name an earlier layer"#]]
    .assert_eq(&part(DETECTOR, &["nms"], &["net.act"]).unwrap_err());
    expect!["`w` computes only constants, so the model can neither begin nor end there"]
        .assert_eq(&part(DETECTOR, &[], &["w"]).unwrap_err());
}

#[test]
fn refusals_at_either_end_suggest_the_cut() {
    let graph: Graph = DETECTOR.parse().unwrap();
    let suggest = |refused: &[&str]| {
        let nodes = graph.nodes().filter(|(_, node)| refused.contains(&&*node.origin.node));
        suggest_cut(&graph, &nodes.map(|(_, node)| Diagnostic::new(&node.origin, "")).collect::<Vec<_>>())
    };
    let last = vec!["net.scores".into(), "moved".into()];
    assert_eq!(suggest(&["spectrum", "kept"]), Some(Cut { first: vec!["level".into()], last }));
    assert_eq!(suggest(&["level"]), Some(Cut { first: vec!["net.stem".into()], last: Vec::new() }));
    assert_eq!(suggest(&["active"]), None);
    assert!(!operators(&part(DETECTOR, &["level"], &["net.scores", "moved"]).unwrap()).contains("opaque"));
}

#[test]
fn the_first_layer_takes_the_normalisation_padding_included() {
    let (means, deviations) = ([123.7, 116.3, 103.5], [58.4, 57.1, 57.4]);
    let normalisation = Normalisation { means: means.to_vec(), deviations: deviations.to_vec() };
    for (pad, left) in [(0, "cast permute convolution"), (1, "cast permute pad convolution")] {
        let text = format!(
            "x = input f32[1,3,5,5]\nlast = permute x [0,2,3,1]\nw = constant f32[2,3,3,3] ...\nb = constant f32[2] ...
            y = convolution last w b pad=[[{pad},{pad}],[{pad},0]]\noutput y"
        );
        let model: Graph = text.parse().unwrap();
        let folded = expand(&lay_out(&simplify(&normalisation.take_bytes(&model).unwrap()), IoLayout::Torch));
        assert_eq!(operators(&folded), left);

        let unit = noise(&model[model.inputs[0].value].ty, 0);
        let bytes: Vec<_> = unit.values().map(|x| ((x + 4.0) * 32.0) as i64).collect();
        let floats = bytes
            .iter()
            .enumerate()
            .map(|(at, &byte)| ((byte as f64 - means[at / 25]) / deviations[at / 25]) as f32);
        let (floats, bytes) = (
            Tensor::floats(unit.shape(), floats.collect()),
            Tensor::ints(unit.shape(), bytes).cast(DType::U8),
        );
        assert_eq!(normalisation.bytes_of(&floats, false), bytes);
        let expected = Interpreter::new(&model).run(&[floats]).unwrap();
        let got = Interpreter::new(&folded).run(&[bytes]).unwrap();
        assert!(is_close(&expected[0], &got[0]));
    }
}

#[test]
fn the_means_must_fit_the_channels() {
    let model: Graph = "x = input f32[1,1,8,8]\noutput x".parse().unwrap();
    let colours = Normalisation { means: vec![1.0; 3], deviations: vec![1.0] };
    expect![[r#"
        3 means or deviations were given, but the input `x` is f32[1,1,8,8]
          help: give one, or one for each channel"#]]
    .assert_eq(&colours.take_bytes(&model).unwrap_err().to_string());
}

#[test]
fn ports_that_become_state_carry_their_value_or_say_why_not() {
    let text = "sum = input f32[2] / x = input f32[2] / n = input f32[1] / next = add sum x / y = mul next n / output next / output y";
    let whole: Graph = text.replace(" / ", "\n").parse().unwrap();
    let mut graph = whole.clone();
    assert_eq!(make_state(&mut graph, "sum", "output_0"), Ok(0));
    graph.verify().unwrap();
    let interpreter = Interpreter::new(&graph);
    let (inputs, mut state) = (
        [Tensor::floats(&[2], vec![1.0, 2.0]), Tensor::floats(&[1], vec![10.0])],
        interpreter.initial_state(),
    );
    let calls = [(); 2].map(|()| interpreter.call(&inputs, &mut state, |_, _| {}).unwrap());
    assert_eq!(calls, [[10.0, 20.0], [20.0, 40.0]].map(|y| vec![Tensor::floats(&[2], y.to_vec())]));

    let refusal =
        |graph: &Graph, input, output| make_state(&mut graph.clone(), input, output).unwrap_err().to_string();
    let refusals = [
        refusal(&whole, "h", "output_0"),
        refusal(&whole, "n", "output_0"),
        refusal(&graph, "x", "output_1"),
    ];
    expect![[r#"
        the model has no input named `h` to make state of
          help: its inputs are `sum`, `x`, `n`
        the output `output_0` cannot be fed back to the input `n`: it is f32[2], and the input is f32[1]
        the output `output_1` cannot be fed back to the input `x`: the model would have no output left"#]]
    .assert_eq(&refusals.join("\n"));
}
