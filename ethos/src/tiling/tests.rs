//! Tiles against the graph without them.

use lower::{Target, lower};
use tosa::{DType, Executor, Graph, Op, Tensor};

use super::*;

const U55: &str = "ethos-u55-128";
const U85: &str = "ethos-u85-256";

fn layer(name: &str, input: &str, weight: &str, options: &str) -> String {
    let outputs = weight.split(',').next().unwrap();
    format!(
        "w = constant f32[{weight}] ... range=[-0.3,0.3]; b = constant f32[{outputs}] ...; {name} = convolution {input} w b {options};"
    )
}

/// A strided stem, a residual block with a wide middle, and two pools that make it small.
fn image_model() -> String {
    let same = "pad=[[1,1],[1,1]]";
    [
        "x = input f32[1,70,66,3];".to_owned(),
        layer("stem", "x", "16,3,3,3", &format!("stride=[2,2] {same}")),
        layer("wide", "stem", "48,1,1,16", "") + "wide = hardswish wide;",
        layer("spatial", "wide", "48,3,3,1", "groups=48 dilation=[1,2] pad=[[1,1],[2,2]]"),
        layer("narrow", "spatial", "16,1,1,48", "") + "sum = add narrow stem;",
        format!("peaks = pool sum max kernel=[3,3] stride=[2,2] {same}; y = pool peaks average kernel=[2,2] stride=[2,2]; output y"),
    ]
    .concat()
}

fn tiler(npu: &str, text: &str, budget: u64) -> (Graph, Tiler) {
    let (core, npu): (graph::Graph, Target) =
        (text.replace(';', "\n").parse().unwrap(), npu.parse().unwrap());
    let plan = quant::Quantizer::new(&Target::Tosa(tosa::Target::INT)).dry_run(&core).unwrap();
    let lowered = lower(&core, &plan, &npu, &Default::default()).unwrap();
    let emitted = Emitted { graph: lowered.graph.clone(), origins: lowered.origins };
    (lowered.graph, Tiler::new(emitted, npu.accelerator().unwrap(), budget))
}

/// Checks that the tiles change no code, on the executor and, if it `is_shipped`, on the NPU.
#[track_caller]
fn check((plain, tiler): &(Graph, Tiler), tiles: &[Tiles], is_shipped: bool) -> Graph {
    let tiled = tiler.apply(tiles).expect("the tiles suit the graph").graph;
    tiled.validate(crate::TOSA).unwrap_or_else(|error| panic!("{error}\n{tiled}"));
    let (shape, mut rng) = (&plain[plain.inputs()[0]].shape, fastrand::Rng::with_seed(1));
    let x = vec![Tensor::from_ints(
        DType::Int8,
        shape,
        (0..shape.iter().product()).map(|_: usize| rng.i64(-60..60)),
    )];
    let run = |graph: &Graph| Executor::new(graph).unwrap().run(&x).unwrap().remove(0).to_ints();
    assert!(run(plain).iter().unique().count() > 20);
    assert_eq!(run(&tiled), run(plain), "{tiles:?}");
    if is_shipped {
        rig::agrees(&tiled, tiler.accelerator, &[x]).unwrap();
    }
    tiled
}

fn tiles(first: &str, last: &str, rows: usize, columns: usize) -> Tiles {
    Tiles { first: first.to_owned(), last: last.to_owned(), rows, columns }
}

#[test]
fn tiles_of_any_size_give_the_same_codes() {
    for npu in [U55, U85] {
        let case = tiler(npu, &image_model(), 0);
        for (rows, columns) in [(1, 2), (3, 1), (2, 3), (8, 7)] {
            let tiled = check(&case, &[tiles("stem", "y", rows, columns)], rows == 2);
            let depthwise = tiled.operators().iter().filter(|it| matches!(it.op, Op::DepthwiseConv2d { .. }));
            assert_eq!(depthwise.count(), rows * columns);
        }
        check(&case, &[tiles("wide", "spatial", 2, 2), tiles("narrow", "peaks", 1, 3)], true);
    }
}

#[test]
fn tiles_that_do_not_suit_the_graph_are_turned_down() {
    let (_, tiler) = tiler(U55, &image_model(), 0);
    // The first leaves a branch open.
    for wrong in [
        tiles("stem", "wide", 2, 2),
        tiles("y", "stem", 2, 2),
        tiles("stem", "y", 0, 2),
        tiles("stem", "y", 2, 99),
        tiles("z", "y", 2, 2),
    ] {
        assert!(tiler.apply(&[wrong]).is_none());
    }
    assert!(tiler.apply(&[tiles("stem", "sum", 2, 2), tiles("sum", "y", 2, 2)]).is_none());
}

#[test]
fn a_smaller_limit_takes_more_tiles() {
    let case = tiler(U55, &image_model(), 0);
    let count = |tiles: Vec<Tiles>| tiles.iter().map(|it| it.rows * it.columns).sum::<usize>();
    let counts = [100_000, 40_000, 28_000, 10_000].map(|limit| case.1.within(limit).map(count));
    assert!(matches!(counts, [Some(0), Some(few @ 2..), Some(many), None] if few < many), "{counts:?}");
    check(&case, &case.1.smallest(), false);
}

#[test]
fn a_long_signal_is_tiled_in_time() {
    let text = [
        "x = input f32[1,2000,2];".to_owned(),
        layer("wide", "x", "32,5,2", "pad=[[4,0]]") + "wide = tanh wide;",
        layer("y", "wide", "4,3,32", "stride=[2]") + "output y",
    ];
    let case = tiler(U55, &text.concat(), 0);
    let tiles = case.1.within(40_000).unwrap();
    assert!(matches!(tiles[..], [Tiles { rows: 1, columns: 3.., .. }]), "{tiles:?}");
    check(&case, &tiles, true);
}

#[test]
fn only_large_layers_lose_their_bricks() {
    let convolutions = |budget| {
        let graph = check(&tiler(U85, &image_model(), budget), &[], false);
        graph.operators().iter().filter(|it| matches!(it.op, Op::Conv2d { .. })).count()
    };
    assert_eq!([1 << 20, 1 << 16].map(convolutions), [5, 3]);
}
