//! Restructuring keeps a model's float results, and improves its quantized ones.

use graph::{Graph, Op};

use super::{Case, INT16, noise};
use crate::figures::{decibels, noise as ratio};
use crate::observe::float_outputs;
use crate::{Effort, Quantizer, Restructuring, Width};

/// One block of a decoder, with rotary positions, two queries for each key, and a gated feed-forward layer.
const BLOCK: &str = "
    t = input i64[16,1] / table = constant f32[10,64] ... / e = gather table t axis=0 / n = normalize e [1] centered=true
    z = constant f32[64] 0 / half = constant f32[32] 0
    wq = constant f32[64,64] ... / q = convolution n wq z / wk = constant f32[32,64] ... / k = convolution n wk half
    wv = constant f32[32,64] ... / bv = constant f32[32] ... / v = convolution n wv bv
    cos = constant f32[16,1,32] ... range=[-1,1] / sin = constant f32[16,1,32] ... range=[-1,1]
    k3 = reshape k [16,1,32] / low = slice k3 [:,:,0:16] / high = slice k3 [:,:,16:32] / minus = neg high
    turned = concat minus low axis=2 / kc = mul k3 cos / ks = mul turned sin / kr = add kc ks / kt = permute kr [1,2,0]
    q3 = reshape q [16,2,32] / qt = permute q3 [1,0,2] / scores = mat_mul qt kt / p = softmax scores axis=2
    v3 = reshape v [1,16,32] / both = tile v3 [2,1,1] / heads = mat_mul p both / ht = permute heads [1,0,2] / joined = reshape ht [16,64]
    wo = constant f32[64,64] ... / o = convolution joined wo z / r = add e o / m = normalize r [1]
    wide = constant f32[256] 0 / wg = constant f32[256,64] ... / g = convolution m wg wide / s = silu g
    wu = constant f32[256,64] ... / up = convolution m wu wide / gated = mul s up
    wd = constant f32[64,256] ... / bd = constant f32[64] ... / down = convolution gated wd bd / r2 = add r down
    last = normalize r2 [1] centered=true / y = tanh last / output y";

fn id(graph: &Graph, name: &str) -> graph::ValueId {
    graph.nodes().find(|(_, node)| node.origin.node == name).unwrap().0
}

/// The block with the outliers of a trained model: some channels are huge, and their readers' weights tiny.
fn spoiled() -> Case {
    let mut case = Case::new(BLOCK).on(INT16);
    case.graph = case.graph.with_keys();
    let mut scale = |name: &str, is_chosen: &dyn Fn(usize) -> bool, factor: f32| {
        let constant = id(&case.graph, name);
        case.graph.change_constant(constant, |all| {
            all.iter_mut().enumerate().filter(|(at, _)| is_chosen(*at)).for_each(|(_, x)| *x *= factor)
        });
    };
    scale("table", &|at| at % 64 == 3, 40.0);
    ["wq", "wk", "wv", "wg", "wu"].iter().for_each(|name| scale(name, &|at| at % 64 == 3, 0.025));
    scale("wv", &|at| at / 64 == 5, 60.0);
    scale("wo", &|at| at % 32 == 5, 1.0 / 60.0);
    scale("wu", &|at| at / 64 == 7, 60.0);
    scale("wd", &|at| at % 256 == 7, 1.0 / 60.0);
    case
}

fn stored(text: &str) -> Restructuring {
    toml::from_str(text).unwrap()
}

#[test]
fn each_kind_keeps_the_float_results() {
    let (graph, gains) =
        (spoiled().graph, |count: i32| format!("{:?}", Vec::from_iter((0..count).map(|at| at % 7 - 3))));
    let samples = noise(&graph, 4, 2);
    let means = format!("{:?}", [0.25; 64]);
    for (text, changed, added) in [
        (format!("[[smoothed]]\nname = 'v'\nwith = {}", gains(32)), "wo", 0),
        (format!("[[smoothed]]\nname = 'k'\nwith = {}", gains(32)), "wq", 0),
        (format!("[[smoothed]]\nname = 'up'\nwith = {}", gains(256)), "wd", 0),
        (format!("[[centred]]\nname = 'v'\nwith = {}", gains(32)), "bv", 0),
        ("rotated = ['n']".to_owned(), "wd", 1),
        (
            format!("[[inserted]]\nname = 'n'\nwith.scaling = {{ means = {means}, gains = {} }}", gains(64)),
            "wv",
            1,
        ),
        ("[[inserted]]\nname = 'gated'\nwith = 'hadamard'".to_owned(), "wd", 1),
    ] {
        let after = stored(&text).apply(graph.clone()).unwrap();
        let [expected, got] = [&graph, &after].map(|graph| float_outputs(graph, &samples).unwrap());
        assert!(decibels(ratio(&got, &expected)) > 90.0, "{text}");
        let old = graph.constant(id(&graph, changed));
        assert!(after.nodes().all(|(id, _)| after.constant(id) != old), "{text} leaves {changed} as it was");
        let layers = |graph: &Graph| {
            graph.nodes().filter(|(_, node)| matches!(node.op, Op::Convolution { .. })).count()
        };
        assert_eq!(layers(&after), layers(&graph) + added, "{text}");
    }
}

#[test]
fn a_channel_that_nothing_can_undo_gets_no_gain() {
    let graph = spoiled().graph;
    for (name, count) in [("g", 256), ("o", 64)] {
        let after = stored(&format!("[[smoothed]]\nname = '{name}'\nwith = {:?}", vec![4; count]))
            .apply(graph.clone())
            .unwrap();
        assert_eq!(format!("{after:#}"), format!("{graph:#}"));
    }
}

#[test]
fn what_does_not_fit_the_model_is_refused() {
    for text in [
        "rotated = ['q']",
        "rotated = ['nothing']",
        "[[smoothed]]\nname = 'v'\nwith = [1]",
        "[[inserted]]\nname = 'p'\nwith = 'hadamard'",
    ] {
        assert!(stored(text).apply(spoiled().graph).is_err(), "{text}");
    }
}

#[test]
fn outliers_lose_their_harm_and_a_saved_plan_brings_the_same_back() {
    let in_int8 = || {
        spoiled()
            .settings("[[rule]]\noperator = 'convolution'\nactivations = 'int8'")
            .with(|options| options.output_width = Some(Width::Int16))
    };
    let (quantized, plain) = (in_int8().run(), in_int8().with(|options| options.effort = Effort::Low).run());
    assert!(plain.transforms.restructuring.is_empty());
    let [after, before] = [&quantized, &plain].map(|it| it.sqnr(&noise(&it.graph, 8, 2), |_| true));
    assert!(after > before + 6.0, "{before} {after}");

    let saved: crate::SavedPlan = quantized.save().to_string().parse().unwrap();
    let again =
        Quantizer::new(&INT16).replay(saved.restructuring.apply(spoiled().graph).unwrap(), &saved).unwrap();
    assert_eq!((again.plan, again.warnings), (quantized.plan, quantized.warnings));
}

#[test]
fn a_range_in_the_settings_keeps_the_model_as_it_is() {
    assert!(
        spoiled()
            .settings("[[rule]]\nlayer = 'r'\nrange = [-99, 99]")
            .run()
            .transforms
            .restructuring
            .is_empty()
    );
}

#[test]
fn keys_lose_their_mean_only_where_a_softmax_ignores_it() {
    let centred = |text: &str| {
        let graph = Case::new(text).graph.pruned().with_keys();
        let after =
            stored(&format!("[[centred]]\nname = 'k'\nwith = {:?}", [0.5; 32])).apply(graph.clone()).ok()?;
        let [expected, got] = [&graph, &after].map(|it| float_outputs(it, &noise(&graph, 4, 2)).unwrap());
        Some(decibels(ratio(&got, &expected)) > 90.0)
    };
    let unturned = BLOCK.replace("permute kr", "permute k3");
    assert_eq!(centred(BLOCK), None);
    assert_eq!(centred(&unturned), Some(true));
    assert_eq!(centred(&unturned.replace("scores axis=2", "scores axis=1")), None);
}
