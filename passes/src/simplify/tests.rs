//! Each rule as text in and text out, and all of them against the interpreter.

use expect_test::expect;
use graph::compose::update_span;
use graph::{Graph, Op, Span, Tensor};
use proptest::prelude::*;

use crate::testing::{assert_alike, assert_alike_on, check, config, graphs, operators, rewritten, simplify};

/// What is left of a function of `x`, in which a name such as `c3` or `c-0.5` is that number.
fn function(body: &str) -> String {
    let numbers =
        body.split([' ', ';']).filter_map(|word| word.strip_prefix('c')).filter(|n| n.parse::<f64>().is_ok());
    let constants: String =
        numbers.map(|number| format!("c{number} = constant f32[1,1] {number}\n")).collect();
    let text = format!("x = input f32[2,6]\n{constants}{}\noutput y", body.replace(';', "\n"));
    let after = rewritten(simplify, &text);
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let special = vec![0.0, -0.0, inf, nan, 1e-40, 3.0, -inf, -inf, -inf, -inf, -inf, -inf];
    assert_alike_on(&text.parse().unwrap(), &after, &[Tensor::floats(&[2, 6], special)]);
    operators(&after)
}

#[test]
fn a_strided_write_is_read_back_where_it_was_made() {
    let written = |reads: [Span; 2], order: [usize; 2]| {
        let text = "x = input f32[4,9]\npart = input f32[4,3]\ne = exp part\nr = reduce x sum [1]\ny = add r e\noutput y";
        let graph: Graph = text.parse().unwrap();
        let graph = graph.rewrite(|builder, id, operands| {
            let (Op::Binary(_), &[sum, part]) = (&graph[id].op, operands) else {
                return Some(builder.add(graph[id].op.clone(), operands));
            };
            let whole = update_span(sum.operands()[0], 1, Span { start: 1, length: 3, step: 3 }, part)
                .permute(&order);
            let [a, b] = reads.map(|span| whole.slice(order[1], span));
            Some((a * b).permute(&order))
        });
        let after = simplify(&graph);
        assert_alike(&graph, &after);
        operators(&after)
    };
    let every_third = |start| Span { start, length: 3, step: 3 };
    assert_eq!(written([1, 2].map(every_third), [0, 1]), "exp slice mul");
    assert!(!written([1, 0].map(every_third), [1, 0]).contains("concat"));
    assert!(written([Span::new(0, 3), every_third(1)], [0, 1]).contains("concat"));
}

#[test]
fn spelt_out_functions_become_whole() {
    let relu6 = "a = add x c3; b = clamp a min=0 max=inf; r = clamp b min=-inf max=6";
    assert_eq!(function(&format!("{relu6}; y = div r c6")), "hardsigmoid");
    assert_eq!(function(&format!("{relu6}; m = mul x r; y = div m c6")), "hardswish");
    assert_eq!(function(&format!("{relu6}; m = div r c6; y = mul m x")), "hardswish");
    assert_eq!(function("a = abs x; small = le a c0.5; y = select small c0 x"), "hardshrink");
    assert_eq!(function("s = sigmoid x; y = mul s x"), "silu");
    assert_eq!(function("n = neg x; e = exp n; d = add c1 e; y = div x d"), "silu");
    assert_eq!(function("n = neg x; e = exp n; d = add c1 e; y = div c1 d"), "sigmoid");
    assert_eq!(function("m = mul x c0.1; up = gt x c0; y = select up x m"), "leaky_relu");
    let softplus = "e = exp x; l = log1p e; big = gt x c20; s = select big x l";
    assert_eq!(function(&format!("{softplus}; t = tanh s; y = mul x t")), "mish");
    assert_eq!(
        function("h = mul x c0.5; a = div x c1.41421356; e = erf a; g = add c1 e; y = mul h g"),
        "gelu"
    );
    let inner = "p = power x exponent=3; q = mul p c0.044715; s = add x q; a = mul s c0.79788456";
    assert_eq!(
        function(&format!("{inner}; t = tanh a; g = add t c1; h = mul c0.5 x; y = mul h g")),
        "gelu_tanh"
    );
}

#[test]
fn near_misses_and_roundings_stay_apart() {
    assert_eq!(function("a = add x c3; r = clamp a min=0 max=6; y = div r c5"), "add clamp div");
    assert_eq!(function("s = sigmoid x; q = fake_quant s scale=0.01; y = mul x q"), "sigmoid fake_quant mul");
}

#[test]
fn softmax_and_norms_become_whole() {
    let steps = "m = reduce x max [1]; s = sub x m; e = exp s; t = reduce e sum [1]";
    assert_eq!(function(&format!("{steps}; y = div e t")), "softmax");
    assert_eq!(function(&format!("{steps}; l = log t; y = sub s l")), "softmax");
    let rms = "p = power x exponent=2; v = reduce p mean [1]; w = add v c1e-6; r = rsqrt w; y = mul x r";
    assert_eq!(function(rms), "normalize");
    assert!(!function(&rms.replace("c1e-6", "cinf")).contains("normalize"));
    let centered = "m = reduce x mean [1]; d = sub x m; p = mul d d; v = reduce p mean [1]";
    assert_eq!(function(&format!("{centered}; w = add v c1e-5; r = sqrt w; y = div d r")), "normalize");
    let not = "yes = constant bool[1,1] 1; e = eq x c-inf; n = xor e yes; any = reduce n max [1]; none = xor any yes";
    assert_eq!(function(&format!("{not}; s = softmax x axis=1; y = select none c0 s")), "softmax");
}

#[test]
fn identities_keep_special_values() {
    assert_eq!(function("a = mul x c1; b = sub a c0; y = div b c1"), "");
    assert_eq!(function("y = mul x c0"), "mul");
    assert_eq!(function("a = add x c0; y = reciprocal a"), "add reciprocal");
    assert_eq!(function("a = max c0 x; y = min a c6"), "clamp");
    assert_eq!(function("h = cast x f16; y = cast h f32"), "cast cast");
}

#[test]
fn softmax_keeps_its_zeros_only_where_a_row_can_be_empty() {
    let attend = |bias: &str| {
        let text = format!(
            "q = input f32[2,2]\ns = mat_mul q q\nb = constant f32[2,2] {bias}\na = add s b
            y = softmax a axis=1 empty_row=zeros\noutput y"
        );
        rewritten(simplify, &text).to_string().contains("zeros")
    };
    assert!(!attend("[0,-inf,0,0]"));
    assert!(attend("[-inf,-inf,0,0]"));
}

#[test]
fn a_linear_layer_reads_a_norm_before_its_gain_even_if_a_sum_needs_that() {
    let text = "x = input f32[4,3]
        n = normalize x [1]
        gain = constant f32[1,3] [1,2,30]
        scaled = mul n gain
        w = constant f32[3,3] ...
        b = constant f32[3] ...
        change = convolution scaled w b
        y = add change scaled
        output y";
    let read = |text: &str| {
        let graph = rewritten(simplify, text);
        let (_, layer) = graph.nodes().find(|(_, node)| matches!(node.op, Op::Convolution { .. })).unwrap();
        graph[layer.operands[0]].op.name()
    };
    assert_eq!(read(text), "normalize");
    assert_eq!(read(&text.replace("normalize x [1]", "sin x")), "binary");
}

#[test]
fn batch_norm_and_padding_join_the_convolution() {
    let text = "
        x = input f32[1,2,4,4]
        padded = pad x [[0,0],[0,0],[0,1],[1,1]]
        last = permute padded [0,2,3,1]
        w = constant f32[3,3,3,2] ...
        b = constant f32[3] 1
        conv = convolution last w b layer=stem
        first = permute conv [0,3,1,2]
        scale = constant f32[1,3,1,1] [1,2,3]
        scaled = mul first scale
        shifted = sub scaled scale
        y = clamp shifted min=0 max=inf
        output y";
    check(
        simplify,
        text,
        &expect![[r#"
        x = input f32[1,2,4,4]
        v1 = permute x [0,2,3,1]
        v2 = constant f32[3,3,3,2] ...
        v3 = constant f32[3] 0
        v4 = convolution v1 v2 v3 pad=[[0,1],[1,1]]
        v5 = clamp v4 min=0 max=inf
        v6 = permute v5 [0,3,1,2]
        output v6
    "#]],
    );
    let after = rewritten(simplify, text);
    assert!(after.nodes().any(|(_, node)| node.op.name() == "convolution" && node.origin.layer == "stem"));
}

#[test]
fn an_affine_part_joins_every_layer_that_reads_it() {
    let text = "
        x = input f32[5,4]
        gain = constant f32[1,4] ...
        scaled = mul x gain
        shifted = add scaled gain
        wq = constant f32[4,4] ...
        wk = constant f32[4,4] ...
        q = mat_mul shifted wq
        k = mat_mul shifted wk
        output q k";
    assert_eq!(operators(&rewritten(simplify, text)), "convolution convolution");
}

#[test]
fn a_shift_stays_before_a_padded_convolution() {
    let text = "
        x = input f32[1,5,2]
        mean = constant f32[1,1,2] [1,2]
        centered = sub x mean
        scaled = div centered mean
        w = constant f32[1,3,2] ...
        b = constant f32[1] 0
        y = convolution scaled w b pad=[[1,1]]
        output y";
    assert_eq!(operators(&rewritten(simplify, text)), "add convolution");
}

#[test]
fn a_scale_stays_out_of_float16_weights_that_it_would_flush() {
    let layers = |scale: &str| {
        let text = format!(
            "x = input f16[2,3]\nc = constant f16[1,1] {scale}\nsmall = mul x c
            w = constant f16[3,4] ... range=[-0.01,0.01]\ny = mat_mul small w\noutput y"
        );
        operators(&simplify(&text.parse().unwrap()))
    };
    assert_eq!(["0.5", "1e-4"].map(layers), ["convolution", "mul convolution"]);
}

#[test]
fn an_infinite_shift_is_no_bias() {
    let text = "x = input f32[2,3]\nw = constant f32[3,2] ...\nscores = mat_mul x w
        c = constant f32[1,2] [0.5,-inf]\ny = add scores c\noutput y";
    assert_eq!(operators(&rewritten(simplify, text)), "convolution add");
}

#[test]
fn a_shared_convolution_is_not_computed_twice() {
    let text = "
        x = input f32[2,3]
        w = constant f32[3,4] ...
        product = mat_mul x w
        flat = reshape product [8]
        column = reshape flat [2,4,1]
        two = constant f32[1,1,1] 2
        y = mul column two
        output y flat";
    assert_eq!(operators(&rewritten(simplify, text)), "convolution reshape mul reshape");
}

#[test]
fn quantized_weights_keep_their_scales() {
    let text = "
        x = input f32[1,3]
        w = constant f32[2,3] [1,2,3,4,5,6]
        qw = fake_quant w scale=[0.5,0.25] axis=0
        t = permute qw [1,0]
        product = mat_mul x t
        b = constant f32[2] [1,2]
        qb = fake_quant b scale=[0.1,0.2] axis=0
        row = reshape qb [1,2]
        y = add row product
        output y";
    check(
        simplify,
        text,
        &expect![[r#"
        x = input f32[1,3]
        v1 = constant f32[2,3] [1,2,3,4,5,6]
        v2 = fake_quant v1 scale=[0.5,0.25] axis=0
        v3 = constant f32[2] [1,2]
        v4 = fake_quant v3 scale=[0.1,0.2] axis=0
        v5 = convolution x v2 v4
        output v5
    "#]],
    );
}

#[test]
fn broadcasts_are_not_written_out() {
    let text = "
        x = input f32[100,100]
        row = constant f32[1,100] ...
        tiled = tile row [100,1]
        e = exp tiled
        full = constant f32[100,100] 3
        a = add x e
        y = mul a full
        output y";
    check(
        simplify,
        text,
        &expect![[r#"
        x = input f32[100,100]
        v1 = constant f32[1,100] ...
        v2 = add x v1
        v3 = constant f32[1,1] 3
        v4 = mul v2 v3
        output v4
    "#]],
    );
}

#[test]
fn movements_merge() {
    let text = "
        x = input f32[2,1,6]
        a = permute x [2,0,1]
        b = permute a [1,2,0]
        left = slice b [:,:,0:2]
        right = slice b [:,:,2:6]
        whole = concat left right axis=2
        twice = concat whole whole axis=2
        places = constant i64[1,1,3] [7,9,11]
        picked = gather twice places axis=2
        y = permute picked [1,0,2]
        output y";
    check(
        simplify,
        text,
        &expect![[r#"
        x = input f32[2,1,6]
        v1 = slice x [:,:,1:6:2]
        v2 = reshape v1 [1,2,3]
        output v2
    "#]],
    );
}

#[test]
fn a_slice_moves_up_through_the_layers_that_only_it_reads() {
    let text = "
        x = input f32[6,4]
        keys = permute x [1,0]
        scores = mat_mul x keys
        shares = softmax scores axis=1
        mixed = mat_mul shares x
        sum = add mixed x
        normal = normalize sum [1] epsilon=0.1
        w = constant f32[4,4] ...
        layer = mat_mul normal w
        y = add layer sum
        token = slice y [0:1,:]
        output token";
    let after = rewritten(simplify, text);
    assert!(after.nodes().all(|(_, node)| node.ty.shape[0] == 1 || node.op.name() != "mat_mul"), "{after}");
    assert_eq!(operators(&after), "permute slice mat_mul softmax mat_mul add normalize convolution add");
}

#[test]
fn trimming_a_convolution_changes_its_padding() {
    let text = "
        x = input f32[1,8,2]
        w = constant f32[3,3,2] ...
        b = constant f32[3] 1
        both = convolution x w b pad=[[2,2]]
        causal = slice both [:,0:8,:]
        output causal";
    check(
        simplify,
        text,
        &expect![[r#"
        x = input f32[1,8,2]
        v1 = constant f32[3,3,2] ...
        v2 = constant f32[3] 1
        v3 = convolution x v1 v2 pad=[[2,0]]
        output v3
    "#]],
    );
}

#[test]
fn empty_tensors_stay_only_at_ports() {
    let text = "
        x = input f32[2,0]
        z = input f32[2,3]
        e = exp x
        joined = concat e z axis=1
        total = reduce e sum [1]
        output joined total e";
    check(
        simplify,
        text,
        &expect![[r#"
        x = input f32[2,0]
        z = input f32[2,3]
        v2 = constant f32[2,0] []
        v3 = constant f32[2,1] 0
        output z v3 v2
    "#]],
    );
}

#[test]
fn a_constant_that_cannot_be_computed_is_refused() {
    let graph: Graph = "a = constant i64[1] 0\nb = floor_div a a\noutput b".parse().unwrap();
    let after = simplify(&graph);
    let Op::Opaque(_, refusal) = &after[after.outputs[0].value].op else { panic!("{after}") };
    assert_eq!(refusal.problem, "divides an integer by zero");
}

#[test]
fn opaque_nodes_are_neither_folded_nor_merged() {
    let text = "c = constant f32[2] 1\na = opaque c f32[2]\nb = opaque c f32[2]\ny = sub a b\noutput y";
    assert_eq!(operators(&simplify(&text.parse().unwrap())), "opaque opaque sub");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_graphs_compute_the_same(graph in graphs()) {
        let after = simplify(&graph);
        assert_alike(&graph, &after);
        let convolutions = |graph: &Graph| operators(graph).split(' ').filter(|&op| op == "convolution" || op == "mat_mul").count();
        prop_assert!(convolutions(&after) <= convolutions(&graph));
        prop_assert_eq!(operators(&simplify(&after)), operators(&after));
    }
}
