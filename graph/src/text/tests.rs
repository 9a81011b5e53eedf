//! The text form reads what it writes, and refuses the rest.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Graph;

const EVERY_OPERATOR: &str = "\
x = input f32[1,8,8,2]
cell = input f32[2]
v2 = constant f32[4,3,3,1] ...
v3 = constant f32[4] [1,-0,1e-30,inf]
v4 = convolution x v2 v3 stride=[2,1] pad=[[1,0],[0,1]] groups=2
v5 = clamp v4 min=0 max=inf
v6 = chain v5 (x; 1.702; mul s0 s1; sigmoid s2; fake_quant s3 scale=0.5; lt s4 s1; select s5 s0 s4)
v7 = pool v6 max kernel=[2,2] dilation=[1,2]
v8 = resize v7 linear size=[4,4] step=[0.5,1.25] align=edge
v9 = fake_quant cell scale=[0.1,0.2] zero_point=[0,3] range=[0,255] axis=0
v10 = mat_mul v8 v8
v11 = ge v10 v8
v12 = softmax v10 v11 axis=3 log=true empty_row=zeros
v13 = normalize v12 [2,3] centered=true epsilon=1e-5
v14 = select v11 v12 v13
v15 = reduce v14 mean [1,2]
v16 = scan v15 sum axis=3
v17 = arg_max v16 axis=3
v18 = gather v16 v17 axis=3
v19 = scatter v16 v17 v18 axis=3 accumulate=true
v20 = reshape v19 [2,2]
v21 = permute v20 [1,0]
v22 = pad v21 [[0,0],[1,4]] value=-inf
v23 = slice v22 [:,1:6:2]
v24 = tile v23 [2,1]
v25 = reverse v24 axis=0
v26 = concat v25 v24 axis=1
v27 = cast v26 i32
v28 = floor_div v27 v27
v29 = opaque v28 bool[]
output v29
state cell v9 f32[2] 0.5
";

#[test]
fn every_operator_reads_back() {
    assert_eq!(EVERY_OPERATOR.parse::<Graph>().unwrap().to_string(), EVERY_OPERATOR);
}

#[test]
fn constants_have_short_forms() {
    let graph: Graph = "a = constant i64[3] iota\nb = constant f32[99] ... range=[2,3]".parse().unwrap();
    let values: Vec<Vec<_>> =
        graph.nodes().map(|(id, _)| graph.constant(id).unwrap().values().collect()).collect();
    assert_eq!(values[0], [0.0, 1.0, 2.0]);
    assert!(values[1].iter().all(|x| (2.0..3.0).contains(x)));
    assert!(values[1].iter().any(|&x| x < 2.1) && values[1].iter().any(|&x| x > 2.9));
}

#[test]
fn errors_name_the_line() {
    let error = |text: &str| format!("x = input f32[2]\n{text}").parse::<Graph>().unwrap_err().to_string();
    assert_eq!(error("y = frobnicate x"), "line 2: expected an operator, not `frobnicate`");
    assert_eq!(error("y = exp z"), "line 2: expected nothing more, not `z`");
    assert_eq!(error("y = reverse x axis=0 fast=true"), "line 2: expected no `fast=`");
    assert_eq!(error("y = constant f32[3] [1,2]"), "line 2: expected 3 values");
    assert_eq!(error(&format!("y = exp {}", "[".repeat(99_999))), "line 2: expected less nesting");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_never_panics(
        at in 0..EVERY_OPERATOR.len() - 4,
        cut in 0..4_usize,
        patch in prop::sample::select(&["", "0", "9999999999999999999", "[", "]", "(", ")", "=", ":", " x ", "é"]),
    ) {
        let text = [&EVERY_OPERATOR[..at], patch, &EVERY_OPERATOR[at + cut..]].concat();
        if let Ok(graph) = text.parse::<Graph>() {
            prop_assert!(graph.to_string().parse::<Graph>().is_ok());
        }
    }
}
