//! Each saving against the graph without it.

use itertools::Itertools;
use lower::{Target, lower};
use tosa::{DType, Executor, Graph, Tensor};

/// The operators that `text` becomes on `npu`, less those that take no cycles of their own. They must give the
/// same codes as the plain lowering does.
#[track_caller]
fn saved(npu: &str, text: &str) -> String {
    checked(npu, text, false)
}

/// As [`saved`]. If it `is_shipped`, what Vela makes of them must give those codes too.
#[track_caller]
fn checked(npu: &str, text: &str, is_shipped: bool) -> String {
    let core: graph::Graph = text.replace(';', "\n").parse().unwrap();
    let plan = quant::Quantizer::new(&Target::Tosa(tosa::Target::INT)).dry_run(&core).unwrap();
    let npu: Target = npu.parse().unwrap();
    let plain = lower(&core, &plan, &Target::Tosa(npu.tosa()), &Default::default()).unwrap().graph;
    let accelerator = npu.accelerator().unwrap();
    let saved =
        super::optimize(emit::Emitted { graph: plain.clone(), ..Default::default() }, accelerator).graph;
    saved.validate(npu.tosa()).unwrap_or_else(|error| panic!("{error}\n{saved}"));

    let (shape, mut rng) = (&plain[plain.inputs()[0]].shape, fastrand::Rng::with_seed(1));
    let x =
        [Tensor::from_ints(DType::Int8, shape, (0..shape.iter().product()).map(|_: usize| rng.i64(-40..40)))];
    let run = |graph: &Graph| Executor::new(graph).unwrap().run(&x).unwrap().remove(0).to_ints();
    assert_eq!(run(&saved), run(&plain), "{saved}");

    if is_shipped {
        let fitted =
            crate::legalize(emit::Emitted { graph: saved.clone(), ..Default::default() }, accelerator)
                .unwrap();
        rig::agrees(&fitted.graph, accelerator, &[x.to_vec()])
            .unwrap_or_else(|fault| panic!("{fault}\n{saved}"));
    }

    let working = saved
        .operators()
        .iter()
        .filter(|it| !it.op.is_constant() && !["RESHAPE", "RESCALE"].contains(&it.op.name()));
    working.map(|it| format!("{}{:?}", it.op.name(), saved[it.inputs[0]].shape)).join(" ")
}

fn conv(input: &str, weight: &str, options: &str) -> String {
    let outputs = weight.split(',').next().unwrap();
    format!(
        "w = constant f32[{weight}] ... range=[-0.2,0.2]; b = constant f32[{outputs}] ...; y = convolution {input} w b {options}"
    )
}

const U55: &str = "ethos-u55-128";
const U85: &str = "ethos-u85-256";

#[test]
fn a_part_of_a_long_row_is_cut_from_a_matrix() {
    let part = |span| saved(U55, &format!("x = input f32[1,4000]; y = slice x [:,{span}]; output y"));
    assert_eq!([part("160:4000"), part("1:4000")], ["SLICE[125, 32]", "SLICE[1, 4000]"]);
}

#[test]
fn a_strided_operator_reads_its_whole_input() {
    let shortcut = conv("x", "8,1,1,8", "stride=[2,2]");
    assert_eq!(
        saved(U55, &format!("x = input f32[1,12,14,8]; {shortcut}; output y")),
        "CONV2D[1, 12, 14, 8] SLICE[1, 7, 8, 8]"
    );
    let pool = "x = input f32[1,14,15,2]; y = pool x max kernel=[3,3] stride=[2,2]; output y";
    assert_eq!(saved(U55, pool), "MAX_POOL2D[1, 14, 15, 2] SLICE[1, 7, 7, 2]");
}

#[test]
fn a_shallow_strided_convolution_takes_wider_pixels() {
    for (weight, pad) in [("16,3,3,3", "[1,1]"), ("16,7,7,3", "[3,3]"), ("16,5,4,3", "[2,2]")] {
        let stem = conv("x", weight, &format!("stride=[2,2] pad=[{pad},{pad}]"));
        assert_eq!(
            saved(U55, &format!("x = input f32[1,33,48,3]; {stem}; output y")),
            "CONV2D[1, 33, 24, 6]"
        );
    }
}

#[test]
fn patches_take_one_transpose() {
    let embed = conv("last", "8,4,5,3", "stride=[4,5]");
    let planes = format!("x = input f32[1,3,8,15]; last = permute x [0,2,3,1]; {embed}; output y");
    assert_eq!(saved(U85, &planes), "TRANSPOSE[6, 4, 15] CONV2D[1, 12, 6, 5]");
    assert_eq!(
        saved(U55, &format!("last = input f32[2,8,15,3]; {embed}; output y")),
        "TRANSPOSE[4, 4, 45] CONV2D[1, 4, 12, 15]"
    );
}

#[test]
fn a_shallow_expansion_goes_brick_by_brick_with_its_activation() {
    let text = format!("x = input f32[1,28,28,40]; {}; z = tanh y; output z", conv("x", "40,1,1,40", ""));
    let part = |channels| format!("CONV2D[1, 28, 28, 40] TABLE[1, 28, 28, {channels}]");
    assert_eq!(saved(U85, &text), format!("{} {} {} CONCAT[1, 28, 28, 16]", part(16), part(16), part(8)));
    assert_eq!(saved(U55, &text), part(40));
}

#[test]
fn planes_become_pixels_in_one_pass() {
    let text = "x = input f32[1,3,16,20]; y = permute x [0,2,3,1]; output y";
    assert_eq!(saved(U55, text), "TRANSPOSE[3, 320]");
    assert_eq!(saved(U85, text), "CONV2D[1, 3, 40, 8]");
}

#[test]
fn a_shallow_image_gains_a_channel_in_one_pass() {
    for amounts in ["[0,1]", "[1,0]"] {
        let text =
            format!("x = input f32[1,16,20,3]; y = pad x [[0,0],[0,0],[0,0],{amounts}] value=2; output y");
        assert_eq!(saved(U55, &text), "CONV2D[1, 1, 40, 24]");
    }
}

#[test]
fn a_long_dilation_along_one_axis_needs_no_transpose() {
    let line = |shape, weight, options| {
        checked(U55, &format!("x = input f32[{shape}]; {}; output y", conv("x", weight, options)), true)
    };
    assert_eq!(line("1,128,8", "8,3,8", "dilation=[32] pad=[[64,0]]"), "CONV2D[1, 4, 32, 8]");
    assert_eq!(
        line("3,150,8", "8,3,1", "dilation=[32] pad=[[37,20]] groups=8"),
        "PAD[1, 3, 150, 8] DEPTHWISE_CONV2D[1, 18, 32, 8] SLICE[1, 3, 192, 8]"
    );
}

#[test]
fn dilations_of_every_alignment_give_the_same_codes() {
    let mut rng = fastrand::Rng::with_seed(2);
    let rebuilt = (0..40).filter(|case| {
        let [batch, height, width] = [1..3, 17..24, 17..24].map(|lengths| rng.usize(lengths));
        let [rows, columns, down, across] = [1..4, 1..4, 1..9, 5..9].map(|sizes| rng.usize(sizes));
        let [top, bottom, left, right] =
            [rows, rows, columns, columns].map(|taps| rng.usize(..=(taps - 1) * 6));
        let options = format!("dilation=[{down},{across}] pad=[[{top},{bottom}],[{left},{right}]]");
        let layer = conv("x", &format!("16,{rows},{columns},32"), &options);
        let text = format!("x = input f32[{batch},{height},{width},32]; {layer}; output y");
        checked([U55, U85][case % 2], &text, *case < 6).contains("SLICE")
    });
    assert!(rebuilt.count() > 10);
}

#[test]
fn the_maximum_of_a_long_row_uses_every_lane() {
    let largest =
        |length| checked(U85, &format!("x = input f32[2,{length}]; y = reduce x max [1]; output y"), true);
    assert_eq!(largest(756), "REDUCE_MAX[2, 54, 14] REDUCE_MAX[2, 14, 1]");
    assert!(largest(757).ends_with("REDUCE_MAX[2, 48, 16] REDUCE_MAX[2, 16, 1]"));
}
